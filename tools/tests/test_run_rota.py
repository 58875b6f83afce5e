"""Which worker is given which file."""

import pytest
from contextful_kit.run.rota import Rota

SOURCES = {
    "shop": 'shop = shared_world("shop")',
    "clerk": 'clerk = shared_caller("shop", "clerk")',
    "desk": "desk = shared_desk()",
    "plain": "def test_a_shared_row_goes(cli): ...",
    "till": 'worlds.shared("shop")',
    "drawer": "desk = shared_desk()",
}


@pytest.fixture
def files(tmp_path):
    for name, source in SOURCES.items():
        (tmp_path / name).write_text(source)
    return [tmp_path / name for name in SOURCES]


def turns(rota, files, workers):
    worlds = {worker: set() for worker in workers}
    return [rota.take(files, worlds[worker]).name for worker in workers]


def test_the_files_of_one_world_go_to_the_worker_that_built_it(files):
    taken = turns(Rota(files), files, "ababab")

    assert (taken[::2], taken[1::2]) == (["shop", "clerk", "till"], ["desk", "drawer", "plain"])


def test_a_worker_with_nothing_else_left_builds_the_world_again(files):
    rota = Rota(files)

    assert turns(rota, files, "abbbbb") == ["shop", "desk", "drawer", "plain", "clerk", "till"]
    assert rota.take(files, set()) is None


def test_a_shuffled_order_is_kept(files):
    assert turns(Rota(files, keeps_order=True), files, "ababab") == list(SOURCES)
