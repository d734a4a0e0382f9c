import pytest

from hintseg import HintsegError, recipes


def test_ws_sam_is_the_paper():
    settings = recipes.resolve("ws-sam", "binary")
    labelling, training = settings.labelling, settings.training
    assert (labelling.sam, labelling.views, labelling.tau_a, labelling.tau_r) == ("facebook/sam-vit-huge", 12, 0.1, 0.5)
    assert (settings.model.size, settings.model.groups, settings.model.rounds) == (352, (4, 2), 3)
    assert (training.batch, training.learning_rate, training.epochs * training.decay_at[0]) == (36, 1e-4, 80)


def test_set_wins_over_a_file_saved_with_a_byte_order_mark(tmp_path):
    file = tmp_path / "settings.toml"
    file.write_text("seed = 3\r\n[labelling]\r\nviews = 2\r\n", "utf-8-sig")
    overrides = recipes.parse(
        ["labelling.views=4", "labelling.sam=facebook/sam-vit-base", "model.groups=[2,4,8]"], file
    )
    settings = recipes.resolve("default", "binary", overrides)
    assert (settings.seed, settings.labelling.views, settings.model.groups) == (3, 4, (2, 4, 8))
    assert settings.labelling.sam == "facebook/sam-vit-base"


@pytest.mark.parametrize(
    ("recipe", "assignment", "message"),
    [
        ("fast", "seed=1", "no recipe 'fast'"),
        ("wish", "seed=1", "no task 'binary'"),
        ("default", "labelling.view=2", "no setting 'labelling.view'"),
        ("default", "labelling.views=0", "labelling.views cannot be 0"),
        ("default", "labelling.views", "has no value"),
        ("default", "model.network=mask2former", "cannot do the binary task"),
    ],
)
def test_a_bad_setting_is_named(recipe, assignment, message):
    with pytest.raises(HintsegError, match=message):
        recipes.resolve(recipe, "binary", recipes.parse([assignment]))
