import torch

from hintseg.hints import Sample
from hintseg.labelling.appearance import Appearance
from hintseg.labelling.lessons import Lesson


def test_an_unseen_image_s_marks_correct_the_cells_that_look_like_them(tmp_path):
    torch.manual_seed(0)
    model, looks = Appearance(16, ["moth"]).eval(), torch.randn(2, 16)
    torch.nn.init.zeros_(model.layers[-1].weight), torch.nn.init.zeros_(model.layers[-1].bias)
    moth = torch.arange(64) % 8 < 3
    cells, weights = looks[moth.long()] + 0.1 * torch.randn(64, 16), torch.zeros(64)
    weights[[0, 7]] = 30
    lesson = Lesson(Sample("a.png", tmp_path / "a.png", 8, 8), cells, moth.long(), weights)
    features = cells.T.view(16, 8, 8)

    assert model.odds(features, {"moth"})["moth"].abs().max() < 1e-6
    odds = model.odds(features, {"moth"}, lesson)["moth"].flatten()
    assert odds[moth].min() > 1 and odds[~moth].max() < -1
