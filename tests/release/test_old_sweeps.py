"""A sweep of an earlier format keeps its own settings, although the defaults or its shipped config have changed."""

import re
import shutil
from pathlib import Path

import pytest

from a3c.algorithms import algorithm_class
from a3c.cli import main
from a3c.config.validation import differences
from a3c.sweeps.plan import load_plan
from a3c.sweeps.sweep_folder import default_folder
from a3c.tracking.run_folder import RunFolder
from tests.release.helpers import FIXTURES, contents, read_json
from tests.sweeps.shipping import retune, ship

SWEEP_FILE = Path("sweep.yaml")
ON_SHIPPED_CONFIGS = ["format_1/sweep", "format_2/trading_sweep"]
RETUNING = {"loss.gamma": 0.5, "optim.weight_decay": 0.25, "model.shared": True}


@pytest.fixture
def old_sweep(tmp_path, monkeypatch):
    """Copies a fixture to where its release would have put it, if it had been given no `run_dir`."""

    def copy(name):
        monkeypatch.chdir(shutil.copytree(FIXTURES / name, tmp_path / "work"))
        Path("runs").mkdir()
        return Path("state").rename(f"runs/sweep-sweep-{read_json(Path('state/sweep.json'))['fingerprint']}")

    return copy


def retune_its_config(monkeypatch, overrides):
    """The fixture of format 1 began from `base.yaml`, which becomes a shipped config for this."""
    shipped = ship(monkeypatch, "base" if Path("base.yaml").exists() else "a3c_stock")
    if shipped.stem == "base":
        Path("base.yaml").rename(shipped)
        SWEEP_FILE.write_text(SWEEP_FILE.read_text().replace("base.yaml", "base"))
    retune(shipped, overrides)


def found_folder():
    return default_folder(load_plan(SWEEP_FILE, None, {}, 1), SWEEP_FILE)


def assert_new_trial_is_like_the_first(folder):
    trials = read_json(folder / "sweep.json")["trials"]
    assert [trial["status"] for trial in trials] == ["finished"] * len(trials)
    first, new = (RunFolder(folder / trials[at]["run_dirs"][0]) for at in (0, -1))
    assert read_json(new.path / "run.json")["format_version"] > read_json(first.path / "run.json")["format_version"]
    expected = first.read_config().updated(trials[-1]["values"])
    assert differences(expected, new.read_config()) == {"wandb.group": folder.name}


@pytest.mark.lengthy
@pytest.mark.parametrize("name", ON_SHIPPED_CONFIGS)
def test_repeating_the_command_goes_on_with_the_shipped_config_as_it_was(old_sweep, monkeypatch, caplog, name):
    folder = old_sweep(name)
    retune_its_config(monkeypatch, RETUNING)
    assert main(["sweep", "sweep.yaml"]) == 0
    assert_new_trial_is_like_the_first(folder)
    kept = re.search("keeps the (.*) that it began with", caplog.text)[1].split(", ")
    assert RETUNING.keys() <= set(kept)
    assert read_json(folder / "sweep.json")["configs"][0]["values"]["model"]["shared"] is False
    assert found_folder() == folder  # now by the stored config


@pytest.mark.lengthy
def test_if_a_searched_key_was_retuned_from_an_unknown_value_the_folder_must_be_named(old_sweep, monkeypatch):
    folder = old_sweep("format_1/sweep")
    retune_its_config(monkeypatch, RETUNING | {"optim.lr": 0.125})
    assert found_folder() != folder
    for other_command in (["total_steps=512"], ["--seeds", "2"], ["optim.lr=0.5"]):
        assert main(["sweep", "sweep.yaml", f"run_dir={folder}", *other_command]) == 2
    assert main(["sweep", "sweep.yaml", f"run_dir={folder}"]) == 0
    assert_new_trial_is_like_the_first(folder)


@pytest.mark.lengthy
def test_the_algorithms_new_defaults_do_not_reach_it(old_sweep, monkeypatch):
    folder, ppo = old_sweep("format_2/sweep"), algorithm_class("ppo")
    usual = ppo.defaults
    monkeypatch.setattr(ppo, "defaults", lambda spaces: usual(spaces) | {"optim.lr": 0.125, "ppo.epochs": 1})
    assert main(["sweep", "sweep.yaml"]) == 0
    assert_new_trial_is_like_the_first(folder)


def test_it_is_recognised_whatever_the_order_of_todays_config_keys(old_sweep, monkeypatch):
    """The old fingerprint depends on that order, which only the trials' configs still show."""
    folder = old_sweep("format_1/sweep")
    kind = type(load_plan(SWEEP_FILE, None, {}, 1).common_config)
    dump = kind.model_dump
    monkeypatch.setattr(kind, "model_dump", lambda self, **options: dict(reversed(dump(self, **options).items())))
    assert found_folder() == folder


@pytest.mark.lengthy
@pytest.mark.parametrize(
    ("name", "file", "old", "new"),
    [
        ("format_1/sweep", "base.yaml", "total_steps: 4096", "total_steps: 2048"),
        ("format_1/sweep", "sweep.yaml", "max: 0.03", "max: 0.04"),
        ("format_2/sweep", "sweep.yaml", "- model.hidden=[8]\n", ""),
        ("format_2/trading_sweep", "sweep.yaml", "a3c_stock", "hogwild_stock"),
        ("format_2/trading_sweep", "sweep.yaml", "a3c_stock", "a3c_synthetic"),
        ("format_2/trading_sweep", "sweep.yaml", "0.01", "0.04"),
    ],
)
def test_another_command_does_not_take_it_over(old_sweep, capsys, name, file, old, new):
    folder = old_sweep(name)
    before = (folder / "sweep.json").read_bytes(), contents(folder / "trial-001")
    assert found_folder() == folder
    Path(file).write_text(Path(file).read_text().replace(old, new))
    assert found_folder() != folder
    assert main(["sweep", "sweep.yaml", f"run_dir={folder}"]) == 2
    assert "holds a sweep with another" in capsys.readouterr().err
    assert ((folder / "sweep.json").read_bytes(), contents(folder / "trial-001")) == before
