"""What the lock says about a test holds no secret."""

import pytest

from accelres.model.trial import Trial
from accelres.trial.secrets import recorded, without_secrets


@pytest.mark.parametrize(
    ("command", "shown"),
    [
        ("python -m pytest -x train.py", "python -m pytest -x train.py"),
        ("HF_TOKEN=abc python train.py", "HF_TOKEN=... python train.py"),
        ("export A='x y'; /usr/bin/env b=c make", "export A=... ; env b=... ..."),
        ("wandb login abc && python train.py --key=abc --token abc -pabc123", None),
        ("curl -H 'Authorization: Bearer abc; abc' https://x.test/?k=abc", "curl -H ..."),
        ("python -c \"login('abc')\" 'abc", "python -c ..."),
    ],
)
def test_only_programs_options_and_files_are_recorded(tmp_path, command, shown):
    (tmp_path / "train.py").touch()
    shown = shown or "wandb ... && python train.py --key=... --token ..."
    assert recorded(Trial(command, False, 1, 1), tmp_path) == f"`{shown}`"


def test_an_error_loses_the_secrets_that_it_repeats(monkeypatch):
    monkeypatch.setenv("WANDB_API_KEY", "inherited")
    trial = Trial("HF_TOKEN='assigned' run -H 'Authorization: Bearer headers' --password flagged", False, 1, 1)
    error = "assigned, headers, flagged or inherited refused by https://me:pw@x.test/a?sig=1"
    assert without_secrets(error, trial) == "..., ..., ... or ... refused by https://x.test/a"
