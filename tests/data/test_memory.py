from types import SimpleNamespace

import psutil
import pytest

from gradfit.data import memory
from gradfit.errors import InputError

GB = 10**9


@pytest.fixture
def machine(tmp_path, monkeypatch):
    """A machine with 8 GB available, whose control groups are the given files."""

    def build(membership, files):
        (tmp_path / "own").write_text(membership)
        for name, content in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{content}\n")

    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(available=8 * GB))
    monkeypatch.setattr(memory, "_CGROUPS", tmp_path)
    monkeypatch.setattr(memory, "_OWN_CGROUPS", tmp_path / "own")
    return build


@pytest.mark.parametrize(
    ("size", "expected"),
    [
        ("256MB", 256_000_000),
        (" 1.5 gb", 1_500_000_000),
        ("2GiB", 2_147_483_648),
        ("64k", 64_000),
        (4096, 4096),
        (2e9, 2 * GB),
    ],
)
def test_sizes_are_read_as_people_write_them(size, expected):
    assert memory.budget(size) == expected


@pytest.mark.parametrize("size", ["", "lots", "-1GB", "0", 0, "1,5GB", "3 XB", True])
def test_a_size_that_is_none_is_refused(size):
    with pytest.raises(InputError, match="such as 256MB"):
        memory.budget(size)


def test_the_default_is_half_of_what_is_available(machine):
    assert memory.budget(None) == 4 * GB


def test_the_tightest_enclosing_group_sets_the_limit_and_cached_files_do_not_count(machine):
    usage = f"anon {GB}\nfile {2 * GB}"
    machine(
        "0::/pod/job\n",
        {
            "pod/job/memory.max": "max",
            "pod/job/memory.stat": usage,
            "pod/memory.max": 3 * GB,
            "pod/memory.stat": usage,
        },
    )
    assert memory.available() == 2 * GB


def test_a_version_1_container_sees_its_group_at_the_root(machine):
    machine(
        "5:cpu:/docker/abc\n4:memory:/docker/abc\n",
        {"memory/memory.limit_in_bytes": 2 * GB, "memory/memory.stat": f"total_rss {GB // 2}"},
    )
    assert memory.available() == 1.5 * GB


def test_work_beyond_the_machine_is_refused_with_the_limit(machine):
    memory.require(7 * GB, "The matrix")
    with pytest.raises(InputError, match=r"The matrix .* 1\.2 TB .* 8 GB available here. Cut it."):
        memory.require(1200 * GB, "The matrix", "Cut it.")


def test_small_sizes_ask_the_system_nothing(monkeypatch):
    monkeypatch.delattr(memory, "available")
    memory.require(10**6, "The matrix")
    assert memory.within(None)(10**6)
    assert not memory.within("1KB")(10**6)
