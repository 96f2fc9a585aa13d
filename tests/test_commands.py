"""`%tfnb` in a shell with no kernel, as in a terminal, where no input has an id."""

import pytest
from support.needs import KERAS
from support.shell import Shell

pytestmark = pytest.mark.skipif(KERAS != 3, reason="uses faults of Keras 3")

OPTIONS, USE = "options = dict(lr=0.1)", "optimizer = keras.optimizers.SGD(**options)"


@pytest.fixture
def type_in(tmp_path):
    shell = Shell(tmp_path / "none.ipynb")

    def type_in(*inputs):
        """The outcome of the last input, with all that it printed."""
        for code in inputs:
            start = (tmp_path / "output.log").stat().st_size if (tmp_path / "output.log").exists() else 0
            outcome = shell.run(code)
        outcome.printed = (tmp_path / "output.log").read_bytes()[start:].decode() + outcome.error
        return outcome

    type_in("%load_ext tfnb", "import keras")
    yield type_in
    shell.close()


def test_apply_runs_the_mended_inputs_and_undo_offers_the_old_one(type_in):
    applied = type_in(OPTIONS, USE, "%tfnb status", "%tfnb apply")
    assert applied.printed.startswith("tfnb runs cell [3], patched\ntfnb runs cell [4]\n")
    assert applied.printed.endswith("Applied and run.\n")
    assert type_in("assert abs(float(optimizer.learning_rate) - 0.1) < 1e-6").error == ""
    assert "no open card" in type_in("%tfnb why").printed
    assert "at the prompt" in type_in("%tfnb undo").printed
    assert type_in(f"assert get_ipython().rl_next_input == {OPTIONS!r}").error == ""


def test_a_patch_with_a_restart_prints_the_code_to_run(type_in):
    threads = "tf.config.threading.set_inter_op_parallelism_threads(3)"
    printed = type_in("import tensorflow as tf", "tf.ones(1)", "%tfnb rules", threads, "%tfnb apply").printed
    assert f"import keras\n\nimport tensorflow as tf\n\n{threads}\ntf.ones(1)" in printed
    assert "%tfnb" not in printed


def test_why_and_status_tell_of_the_open_card(type_in):
    assert "## The patch" in type_in(OPTIONS, USE, "%tfnb why").printed
    assert "[old-optimizer-argument]" in type_in("%tfnb status").printed
    assert type_in("%tfnb why stacked-rnn").printed.startswith("stacked-rnn: ")


@pytest.mark.parametrize(
    "mute", ["%tfnb mute", "%tfnb mute old-optimizer-argument", "%config Tfnb.muted = ['old-optimizer-argument']"]
)
def test_a_muted_rule_shows_no_card_and_stops_no_cell(type_in, mute):
    type_in(OPTIONS, USE, mute)
    failed = type_in(f"%%tfguard\n{USE}")
    assert (failed.cards, failed.error.partition(":")[0]) == ([], "ValueError")
    assert "(muted)" in type_in("%tfnb rules").printed
    assert type_in("%tfnb unmute old-optimizer-argument", USE).cards


def test_misuse_names_its_cause(type_in):
    for line, named in [
        ("aply", "Did you mean `apply`?"),
        ("apply", "no patch to apply"),
        ("undo", "no such patch"),
        ("report", "nothing to report"),
        ("status now", "does not fit `%tfnb status`"),
        ("mute stacked-rn", "Did you mean `stacked-rnn`?"),
        ("unmute", "`%tfnb unmute RULE`"),
        ("unmute stacked-rnn", "is not muted"),
    ]:
        assert named in type_in(f"%tfnb {line}").printed
    assert "no number 2" in type_in(OPTIONS, USE, "%tfnb apply 2").printed
    assert "not a patch's number" in type_in("%tfnb apply all").printed


def test_help_lists_each_command_and_setting(type_in):
    printed = type_in("%tfnb").printed + type_in("%config Tfnb").printed
    names = "apply undo allow why status report rules mute unmute help"
    assert all(f"%tfnb {name}" in printed for name in names.split())
    assert all(f"Tfnb.{name}" in printed for name in ("muted", "tpu_gate", "widgets"))
