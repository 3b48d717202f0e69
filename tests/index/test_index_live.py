import pytest

from accelres.index.client import IndexConfig, PackageIndex
from accelres.model.target import Platform, Target

pytestmark = pytest.mark.live


@pytest.mark.parametrize(
    ("name", "version", "ending", "requirement"),
    [
        ("vllm", "0.3.3", "manylinux1_x86_64.whl", "torch==2.1.2"),
        ("torch", "2.2.1", "manylinux1_x86_64.whl", "triton==2.2.0"),
        ("flash-attn", "2.5.6", ".tar.gz", "einops"),
    ],
)
def test_real_releases_of_a_past_date_are_read(tmp_path, needs, name, version, ending, requirement):
    config = IndexConfig.default(tmp_path)._replace(exclude_newer="2024-03-10")
    with PackageIndex(config, Target("3.10", Platform.parse("linux"))) as index:
        listing = index.listing(name)
        assert listing.versions[0] == version
        assert listing.files(0)[0].filename.endswith(ending)
        assert requirement in needs(index, name)
