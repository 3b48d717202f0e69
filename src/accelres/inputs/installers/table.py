"""What accelres does with each setting of uv and pip: it is honoured, it has no effect here, or it is refused.

The entries come from uv's schema of settings and list of variables (0.12.5), from the help of uv 0.14, and from the
options of `pip install` in pip 26.3. A test fails when the installed uv or pip has one that is missing here.
"""

from typing import Literal, NamedTuple

Treatment = Literal["honoured", "without effect", "refused"]
Shape = Literal["text", "switch", "words", "commas"]


class Spelling(NamedTuple):
    """How a variable or one of pip's settings maps to a key of uv's files, and how its text is split."""

    key: str
    shape: Shape = "text"


def _classed(*, honoured: str, without_effect: str, refused: str) -> dict[str, Treatment]:
    groups: dict[Treatment, str] = {"honoured": honoured, "without effect": without_effect, "refused": refused}
    return {name: treatment for treatment, names in groups.items() for name in names.split()}


UV_KEYS = _classed(
    honoured="""
        index index-url extra-index-url find-links no-index offline sources workspace conflicts environments
        exclude-newer exclude-newer-package no-build no-build-package only-binary no-binary no-binary-package
        constraint-dependencies override-dependencies exclude-dependencies dependency-metadata dev-dependencies
        prerelease prerelease-package torch-backend require-hashes package default-groups pip audit
        allow-insecure-host keyring-provider http-proxy https-proxy no-proxy
        build-constraint-dependencies require-build-hashes extra-build-dependencies extra-build-variables
        config-settings config-settings-package no-build-isolation no-build-isolation-package
    """,
    # These are about uv itself, its Pythons, publishing, the form of its output, or a choice that is accelres's own.
    # A uv that accelres starts still reads them from the user's files.
    without_effect="""
        cache-dir cache-keys no-cache compile-bytecode link-mode concurrent-builds concurrent-downloads
        concurrent-installs native-tls system-certs tls-ca-store preview preview-features required-version managed
        python-preference python-downloads python-downloads-json-url python-install-mirror pypy-install-mirror
        graalpy-install-mirror pyodide-install-mirror publish-url trusted-publishing check-url attestations
        build-backend add-bounds dependency-groups required-environments minimum-libc-version fork-strategy
        resolution index-strategy upgrade upgrade-package reinstall reinstall-package
        all-extras extra no-extra group no-deps allow-empty-requirements strict verify-hashes break-system-packages
        python python-platform python-version system target prefix universal output-file generate-hashes
        annotation-style custom-compile-command no-annotate no-header no-emit-package no-strip-extras no-strip-markers
        emit-build-options emit-find-links emit-index-annotation emit-index-url emit-marker-expression
        ignore ignore-until-fixed malware-check-url
    """,
    refused="no-sources no-sources-package malware-check",
)
"""The keys of `uv.toml` and `[tool.uv]`, and of their tables `pip` and `audit`."""

UV_INDEX_KEYS = _classed(
    honoured="name url default explicit format authenticate ignore-error-codes exclude-newer",
    without_effect="publish-url cache-control ignore-file-sizes",
    refused="proxy-for artifact-base-url hash-algorithm exclude-newer-package",
)

UV_SPELLINGS = {
    "UV_DEFAULT_INDEX": Spelling("index-url"),
    "UV_INDEX_URL": Spelling("index-url"),
    "UV_INDEX": Spelling("extra-index-url", "words"),
    "UV_EXTRA_INDEX_URL": Spelling("extra-index-url", "words"),
    "UV_FIND_LINKS": Spelling("find-links", "commas"),
    "UV_OFFLINE": Spelling("offline", "switch"),
    "UV_EXCLUDE_NEWER": Spelling("exclude-newer"),
    "UV_NO_BUILD": Spelling("no-build", "switch"),
    "UV_NO_BUILD_PACKAGE": Spelling("no-build-package", "words"),
    "UV_NO_BINARY": Spelling("no-binary", "switch"),
    "UV_NO_BINARY_PACKAGE": Spelling("no-binary-package", "words"),
    "UV_CONSTRAINT": Spelling("constraint", "words"),
    "UV_BUILD_CONSTRAINT": Spelling("build-constraint", "words"),
    "UV_OVERRIDE": Spelling("override", "words"),
    "UV_EXCLUDE": Spelling("excludes", "words"),
    "UV_PRERELEASE": Spelling("prerelease"),
    "UV_TORCH_BACKEND": Spelling("torch-backend"),
    "UV_REQUIRE_HASHES": Spelling("require-hashes", "switch"),
    "UV_REQUIRE_BUILD_HASHES": Spelling("require-build-hashes", "switch"),
    "UV_NO_BUILD_ISOLATION": Spelling("no-build-isolation", "switch"),
    "UV_INSECURE_HOST": Spelling("allow-insecure-host", "words"),
    "UV_KEYRING_PROVIDER": Spelling("keyring-provider"),
    "UV_HTTP_TIMEOUT": Spelling("timeout"),
    "UV_REQUEST_TIMEOUT": Spelling("timeout"),
    "UV_HTTP_RETRIES": Spelling("retries"),
    "UV_NO_SOURCES": Spelling("no-sources", "switch"),
    "UV_NO_SOURCES_PACKAGE": Spelling("no-sources-package", "words"),
    "UV_MALWARE_CHECK": Spelling("malware-check", "switch"),
    "UV_PROXY_INDEX": Spelling("proxy-for"),
}
"""The variables that say what a key would. Each is treated as its key is."""

UV_VARIABLES = _classed(
    # The first line says where settings are, the next two stand for options, and the last chooses an environment.
    honoured="""
        UV_CONFIG_FILE UV_NO_CONFIG UV_NO_SYSTEM_CONFIG UV_CREDENTIALS_DIR
        UV_FROZEN UV_LOCKED UV_NO_SYNC UV_NO_DEV UV_NO_GROUP UV_NO_DEFAULT_GROUPS UV_NO_INSTALL_PROJECT
        UV_NO_INSTALL_WORKSPACE UV_NO_INSTALL_LOCAL UV_NO_EDITABLE
        UV_PYTHON UV_SYSTEM_PYTHON UV_BREAK_SYSTEM_PACKAGES UV_WORKING_DIR UV_PROJECT_ENVIRONMENT
    """,
    without_effect="""
        UV_CACHE_DIR UV_NO_CACHE UV_LINK_MODE UV_COMPILE_BYTECODE UV_COMPILE_BYTECODE_TIMEOUT UV_LOCK_TIMEOUT
        UV_CONCURRENT_DOWNLOADS UV_CONCURRENT_BUILDS UV_CONCURRENT_INSTALLS UV_CONCURRENT_CACHE_READS UV_STACK_SIZE
        UV_NATIVE_TLS UV_SYSTEM_CERTS UV_TLS_CA_STORE UV_HTTP_CONNECT_TIMEOUT UV_UPLOAD_HTTP_TIMEOUT
        UV_RESOLUTION UV_FORK_STRATEGY UV_INDEX_STRATEGY UV_DEFAULT_INDEX_IS_PROXY UV_CUSTOM_COMPILE_COMMAND UV_LIBC
        UV_ISOLATED UV_PROJECT UV_NO_PROJECT UV_DEV UV_ENV_FILE UV_NO_ENV_FILE UV_RUN_RLIMIT_NOFILE UV_PIP_SYSTEM_PYTHON
        UV_ONLY_INSTALL_LOCAL UV_ONLY_INSTALL_PROJECT UV_ONLY_INSTALL_WORKSPACE
        UV_NO_VERIFY_HASHES UV_INSECURE_NO_ZIP_VALIDATION UV_SKIP_WHEEL_FILENAME_CHECK UV_NO_INSTALLER_METADATA
        UV_REQUIRE_METADATA_RANGE_REQUESTS UV_MALWARE_CHECK_URL UV_GIT_LFS UV_NO_GITHUB_FAST_PATH UV_NO_HF_TOKEN
        UV_S3_ENDPOINT_URL UV_GCS_ENDPOINT_URL UV_AZURE_ENDPOINT_URL
        UV_PYTHON_PREFERENCE UV_MANAGED_PYTHON UV_NO_MANAGED_PYTHON UV_PYTHON_DOWNLOADS UV_PYTHON_DOWNLOADS_JSON_URL
        UV_PYTHON_BIN_DIR UV_PYTHON_INSTALL_DIR UV_PYTHON_INSTALL_BIN UV_PYTHON_INSTALL_REGISTRY UV_PYTHON_NO_REGISTRY
        UV_PYTHON_CACHE_DIR UV_PYTHON_SEARCH_PATH UV_PYTHON_INSTALL_MIRROR UV_PYPY_INSTALL_MIRROR UV_ASTRAL_MIRROR_URL
        UV_PYTHON_CPYTHON_BUILD UV_PYTHON_PYPY_BUILD UV_PYTHON_GRAALPY_BUILD UV_PYTHON_PYODIDE_BUILD
        UV_VENV_CLEAR UV_VENV_RELOCATABLE UV_VENV_SEED UV_TOOL_DIR UV_TOOL_BIN_DIR UV_INIT_BARE UV_INIT_BUILD_BACKEND
        UV_PUBLISH_URL UV_PUBLISH_TOKEN UV_PUBLISH_INDEX UV_PUBLISH_USERNAME UV_PUBLISH_PASSWORD UV_PUBLISH_CHECK_URL
        UV_PUBLISH_NO_ATTESTATIONS UV_PREVIEW UV_PREVIEW_FEATURES UV_NO_PROGRESS UV_NO_WRAP UV_LOG_CONTEXT
        UV_HIDE_BUILD_OUTPUT UV_GITHUB_TOKEN UV_INSTALLER_GITHUB_BASE_URL UV_INSTALLER_GHE_BASE_URL UV_INSTALL_DIR
        UV_UNMANAGED_INSTALL UV_DOWNLOAD_URL UV_NO_MODIFY_PATH
    """,
    refused="",
)
"""uv's other variables. `UV_INDEX_<NAME>_USERNAME` and `_PASSWORD` are honoured too."""

PIP_SPELLINGS = {
    "index-url": Spelling("index-url"),
    "pypi-url": Spelling("index-url"),
    "extra-index-url": Spelling("extra-index-url", "words"),
    "find-links": Spelling("find-links", "words"),
    "no-index": Spelling("no-index", "switch"),
    "uploaded-prior-to": Spelling("exclude-newer"),
    "only-binary": Spelling("only-binary", "commas"),
    "no-binary": Spelling("no-binary", "commas"),
    "only-final": Spelling("only-final", "commas"),
    "constraint": Spelling("constraint", "words"),
    "build-constraint": Spelling("build-constraint", "words"),
    "require-hashes": Spelling("require-hashes", "switch"),
    "trusted-host": Spelling("allow-insecure-host", "words"),
    "keyring-provider": Spelling("keyring-provider"),
    "cert": Spelling("cert"),
    "client-cert": Spelling("client-cert"),
    "proxy": Spelling("proxy"),
    "no-proxy-env": Spelling("no-proxy-env", "switch"),
    "timeout": Spelling("timeout"),
    "default-timeout": Spelling("timeout"),
    "retries": Spelling("retries"),
}
"""pip's settings that every command honours."""

PIP_KEYS = _classed(
    # These say what one `pip install` is to do, so only `accelres pip install` honours them, or the pip that it runs.
    honoured="""
        requirement editable no-deps no-dependencies pre upgrade upgrade-strategy dry-run target prefix root user
        break-system-packages require-virtualenv require-venv config-settings no-build-isolation
    """,
    without_effect="""
        requirements-from-script group only-deps only-dependencies platform python-version implementation abi python
        no-user src source source-dir source-directory force-reinstall ignore-installed ignore-requires-python
        use-pep517 check-build-dependencies compile no-compile no-require-hashes all-releases prefer-binary
        refresh-package no-clean report cache-dir no-cache-dir resume-retries exists-action isolated
        no-warn-script-location no-warn-conflicts progress-bar root-user-action help debug verbose quiet log log-file
        local-log no-input disable-pip-version-check no-color no-python-version-warning use-feature use-deprecated
    """,
    refused="",
)
"""pip's other settings."""

ADVICE = {
    "resolution": "the newest versions that fit are taken",
    "index-strategy": "a package comes from the first index that has it",
    "python-version": "pass --python-version",
    "python-platform": "pass --python-platform",
}
"""The keys without effect that a project's author would expect to shape a lock. Each is reported."""

USUAL_VALUES = {"resolution": "highest", "index-strategy": "first-index", "hash-algorithm": "sha256"}
"""The values that ask for what accelres does anyway."""
