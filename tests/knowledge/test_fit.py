import pytest

from accelres.knowledge.database import Knowledge
from accelres.knowledge.drivers import driver_supports, minimum_driver
from accelres.knowledge.fit import backends_for, first_fitting, fit, fitting_builds
from accelres.model.build import CPU, Backend, Build
from accelres.model.cause import Obstacle, Reason
from accelres.model.target import Gpu, Platform, Target

KNOWLEDGE = Knowledge()
LINUX, ARM = Platform.parse("x86_64-manylinux_2_31"), Platform.parse("aarch64-manylinux_2_35")
WINDOWS, MAC = Platform.parse("windows"), Platform.parse("macos")


def machine(archs="", platform=LINUX, python="3.12", name=None, **versions):
    vendors = {"sm": "nvidia", "gf": "amd", "xp": "intel", "ap": "apple"}
    gpus = tuple(Gpu(vendors[arch[:2]], arch if arch[-1] not in "ue" else None, name) for arch in archs.split())
    return Target(python, platform, gpus, **versions)


def cuda(archs, backend="cu128"):
    return Build("9.0.0", Backend.parse(backend), "direct", tuple(archs.split()))


def no_kernels(gpu):
    return Obstacle(Reason.NO_KERNELS, (gpu,))


def backends(target):
    return tuple(map(str, backends_for(KNOWLEDGE, target)))


@pytest.mark.parametrize(
    ("target", "release", "best"),
    [
        (machine("sm_90", driver="580.95.05"), "2.16.0", "2.16.0 (cu132)"),
        (machine("sm_80", driver="550.54.14"), "2.7.1", "2.7.1 (cu126)"),
        (machine("sm_80", driver="570.86.15"), "2.11.0", "2.11.0+cu128"),
        (machine("sm_80", driver="535.104.05"), "2.11.0", "2.11.0+cu126"),
        (machine("sm_80", driver="470.182.03", python="3.11"), "2.2.1", "2.2.1+cu118"),
        (machine("sm_61", driver="580.95.05"), "2.8.0", "2.8.0+cu126"),
        (machine("sm_120", driver="570.86.15"), "2.7.1", "2.7.1+cu128"),
        (machine("sm_89", WINDOWS, driver="560.94"), "2.6.0", "2.6.0+cu126"),
        (machine("sm_89", WINDOWS, driver="552.22"), "2.6.0", "2.6.0+cu124"),
        (machine("gfx90a", rocm="6.0.2"), "2.3.0", "2.3.0+rocm6.0"),
        (machine("gfx90a", rocm="6.0.2"), "2.5.1", "2.5.1+rocm6.1"),
        (machine("gfx942", rocm="6.3.1"), "2.8.0", "2.8.0+rocm6.3"),
        (machine("gfx1031"), "2.14.1", "2.14.1+rocm7.14"),
        (machine("xpu"), "2.8.0", "2.8.0+xpu"),
        (machine("apple", MAC), "2.6.0", "2.6.0 (cpu)"),
        (machine(), "2.5.1", "2.5.1+cpu"),
        (machine(platform=WINDOWS), "2.5.1", "2.5.1 (cpu)"),
    ],
)
def test_the_best_build_of_a_release(target, release, best):
    assert next(str(build) for build in fitting_builds(KNOWLEDGE, target) if build.release == release) == best


@pytest.mark.parametrize(
    ("target", "newest"),
    [
        (machine("sm_70", driver="580.95.05"), "2.14.1+cu126"),
        (machine("sm_70 sm_100", driver="580.95.05"), "2.10.0 (cu128)"),
        (machine("sm_80", driver="470.182.03"), "2.7.1+cu118"),
        (machine("sm_80", Platform.parse("x86_64-manylinux2014")), "2.6.0 (cu124)"),
        (machine("sm_80", python="3.8"), "2.4.1 (cu121)"),
        (machine("gfx90a", rocm="6.0.2"), "2.7.1+rocm6.2.4"),
        (machine("apple", Platform.parse("aarch64-macosx_13_0"), python="3.11"), "2.11.0 (cpu)"),
    ],
)
def test_the_newest_build_that_fits(target, newest):
    assert str(fitting_builds(KNOWLEDGE, target)[0]) == newest


def test_the_oldest_build_that_fits():
    assert str(first_fitting(KNOWLEDGE, machine("sm_120"))) == "2.7.0+cu128"
    assert first_fitting(KNOWLEDGE, machine("sm_35")) is None
    assert first_fitting(KNOWLEDGE, machine("sm_80", Platform.parse("x86_64-unknown-linux-musl"))) is None


@pytest.mark.parametrize(
    ("archs", "gpu", "backend", "runs"),
    [
        ("8.6", "sm_89", "cu128", True),
        ("8.6", "sm_80", "cu128", False),
        ("8.6", "sm_90", "cu128", False),
        ("12.0", "sm_121", "cu128", True),
        ("9.0a", "sm_90", "cu128", True),
        ("10.0a", "sm_103", "cu128", False),
        ("8.0 8.6", "sm_87", "cu130", False),
        ("8.0 8.6", "sm_87", "cu132", True),
        ("8.7", "sm_87", "cu126", True),
        ("5.0", "sm_53", "cu132", False),
        ("10.0", "sm_101", "cu128", False),
        ("11.0", "sm_101", "cu130", True),
        ("10.1", "sm_110", "cu128", True),
        ("9.0+PTX", "sm_80", "cu128", False),
    ],
)
def test_which_kernels_run(archs, gpu, backend, runs):
    assert fit(KNOWLEDGE, cuda(archs, backend), machine(gpu)).misfit == (None if runs else no_kernels(gpu))


def test_ptx_reaches_later_gpus_only_on_a_driver_that_can_compile_it():
    misfit, warnings = fit(KNOWLEDGE, cuda("9.0+PTX", "cu129"), machine("sm_120", driver="575.51.03"))
    assert (misfit, [warning.rule for warning in warnings]) == (None, ["torch-ptx-only"])
    assert fit(KNOWLEDGE, cuda("9.0+PTX", "cu129"), machine("sm_120", driver="570.26")).misfit == no_kernels("sm_120")


@pytest.mark.parametrize(
    ("version", "target", "support"),
    [
        ((12, 8), machine("sm_80", driver="570.26"), "native"),
        ((12, 8), machine("sm_80", driver="570"), "native"),
        ((12, 8), machine("sm_80", driver="525.60.13"), "minor"),
        ((12, 8), machine("sm_80", driver="525.60.11"), "no"),
        ((12, 1), machine("sm_80", driver="526.98"), "no"),
        ((12, 6), machine("sm_80", driver="561.09"), "native"),
        ((12, 9), machine("sm_80", WINDOWS, driver="575.99"), "minor"),
        ((13, 0), machine("sm_80", WINDOWS, driver="580.88"), "native"),
        ((13, 0), machine("sm_80", driver="575.57.08"), "no"),
        ((13, 5), machine("sm_80", driver="615.10.01"), "minor"),
        ((13, 5), machine("sm_80", driver="620.10.01"), "native"),
        ((14, 0), machine("sm_80", driver="615.10.01"), "no"),
        ((11, 3), machine("sm_80", driver="450.80.02"), "minor"),
        ((10, 2), machine("sm_70", driver="470.182.03"), "native"),
        ((13, 0), machine("sm_80"), "native"),
        ((13, 0), machine("sm_80", driver="535.104.05", cuda_compat="13.0"), "native"),
        ((13, 2), machine("sm_80", driver="535.104.05", cuda_compat="13.0"), "minor"),
        ((13, 0), machine("sm_80", driver="470.182.03", cuda_compat="13.0"), "no"),
        ((13, 0), machine("sm_89", name="RTX 4090", driver="535.104.05", cuda_compat="13.0"), "no"),
        ((13, 0), machine("sm_89", name="RTX 6000 Ada", driver="535.104.05", cuda_compat="13.0"), "native"),
        ((12, 6), machine("sm_87", ARM, driver="540.4.0", jetpack="6.2"), "native"),
        ((13, 2), machine("sm_87", ARM, jetpack="6.2"), "no"),
        ((13, 2), machine("sm_87", ARM, jetpack="7.2"), "native"),
    ],
)
def test_what_a_driver_supports(version, target, support):
    assert driver_supports(KNOWLEDGE, version, target) == support


def test_compiled_kernels_need_only_minor_version_compatibility():
    assert fit(KNOWLEDGE, cuda("8.0"), machine("sm_80", driver="535.104.05")) == (None, ())


def test_triton_needs_a_cuda_12_driver_whatever_torch_needs():
    warnings = fit(KNOWLEDGE, cuda("8.0", "cu118"), machine("sm_80", driver="520.61.05")).warnings
    assert [warning.rule for warning in warnings] == ["driver-triton"]


def test_one_cause_has_one_wording_so_that_ranges_fold():
    target = machine("sm_80", driver="570.86.15")
    misfits = {
        fit(KNOWLEDGE, KNOWLEDGE.catalogue.pypi_build(version, LINUX), target).misfit
        for version in ("2.11.0", "2.16.0")
    }
    assert list(map(str, misfits)) == ["needs driver 580 or newer"]


@pytest.mark.parametrize("gpu", ["sm_90", "gfx942", "xpu"])
def test_a_gpu_and_a_cpu_build_never_fit_each_other(gpu):
    assert "built for CPU" in str(fit(KNOWLEDGE, Build("2.8.0+cpu", CPU, "index"), machine(gpu)).misfit)
    assert "no GPU" in str(fit(KNOWLEDGE, fitting_builds(KNOWLEDGE, machine(gpu))[0], machine()).misfit)


def test_an_installed_build_is_judged_by_the_catalogue_unless_it_is_a_vendors():
    target = machine("sm_120")
    assert fit(KNOWLEDGE, Build("2.6.0", Backend.parse("cu124"), "environment"), target).misfit == no_kernels("sm_120")
    assert fit(KNOWLEDGE, Build("2.6.0+cu126", Backend.parse("cu126"), "environment"), target).misfit == no_kernels(
        "sm_120"
    )
    assert fit(KNOWLEDGE, Build("2.6.0a0+ecf3bae", Backend.parse("cu128"), "environment"), target).misfit is None


def test_rocm_needs_the_gfx_target_and_a_driver_within_range():
    build = KNOWLEDGE.catalogue.index_build("2.8.0", Backend.parse("rocm6.4"), LINUX)
    assert fit(KNOWLEDGE, build, machine("gfx1151")).misfit == no_kernels("gfx1151")
    assert "5.6 to 6.2" in str(fit(KNOWLEDGE, build, machine("gfx90a", rocm="6.0.2")).misfit)
    assert [warning.rule for warning in fit(KNOWLEDGE, build, machine("gfx906")).warnings] == ["rocm-libraries"]


def test_backends_come_native_and_newest_first_then_nearest_above():
    assert backends(machine("sm_80", driver="550.54.14"))[:2] == ("cu124", "cu121")
    assert backends(machine("sm_80", driver="550.54.14"))[-3:] == ("cu126", "cu128", "cu129")
    assert backends(machine("gfx942", rocm="7.2"))[:2] == ("rocm7.2", "rocm7.1")
    assert backends(machine("gfx942", rocm="7.2"))[-2:] == ("rocm7.14", "rocm10.0")
    assert backends(machine("apple", MAC)) == ("cpu",)


def test_minimum_driver():
    assert [
        minimum_driver(KNOWLEDGE, Backend.parse("cu126"), LINUX),
        minimum_driver(KNOWLEDGE, Backend.parse("cu126"), WINDOWS),
    ] == ["525.60.13", "528.33"]
    assert minimum_driver(KNOWLEDGE, Backend.parse("rocm6.4"), LINUX) is None
