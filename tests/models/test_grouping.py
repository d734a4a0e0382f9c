import pytest
import torch

from hintseg.models.grouping import Grouping, MultiScaleGrouping

CHANNELS = 8


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def by_the_equations(module, features):
    """Eqs. 6 to 9 for one image, a pixel and a prototype at a time."""
    _, height, width = features.shape
    cells = [(row, column) for row in range(height) for column in range(width)]
    position = {}
    for row, column in cells:
        x, y = column / (width - 1), row / (height - 1)
        position[row, column] = module.position(torch.tensor([x, y, 1 - x, 1 - y]))
    placed = {cell: module.feature_norm(features[:, cell[0], cell[1]] + position[cell]) for cell in cells}
    prototypes = list(module.prototypes)
    for _ in range(3):
        queries = [module.query(module.prototype_norm(prototype)) for prototype in prototypes]
        raw = {c: [torch.exp(module.key(placed[c]) @ query / CHANNELS**0.5) for query in queries] for c in cells}
        claim = {cell: [value / sum(raw[cell]) for value in raw[cell]] for cell in cells}
        for j, prototype in enumerate(prototypes):
            total = sum(claim[cell][j] for cell in cells)
            gathered = sum(claim[cell][j] / total * module.value(placed[cell]) for cell in cells)
            prototypes[j] = module.update(gathered, prototype)
    spread = [torch.cat([module.reduce(prototype + position[cell]) for prototype in prototypes]) for cell in cells]
    return torch.stack(spread, dim=1).view(CHANNELS, height, width)


@pytest.mark.parametrize(("groups", "size"), [(2, (3, 5)), (4, (4, 2))])
def test_grouping_follows_the_equations_at_any_size(groups, size):
    module, features = Grouping(CHANNELS, groups, 3), torch.randn(2, CHANNELS, *size)
    torch.testing.assert_close(module(features), torch.stack([by_the_equations(module, one) for one in features]))


@pytest.mark.parametrize("learned", [True, False])
def test_two_scales_are_joined_by_equation_10(learned):
    module, features = MultiScaleGrouping(CHANNELS, (4, 2), 3, learned), torch.randn(2, CHANNELS, 3, 4)
    first = module.stages[0](features)
    second = module.stages[1](features + first)
    alpha = torch.sigmoid(module.gate(torch.cat([first, second], 1).mean((2, 3))))[..., None, None] if learned else 0.5
    torch.testing.assert_close(module(features), features + alpha * first + (1 - alpha) * second)


def test_three_scales_take_a_third_order_step():
    module, features = MultiScaleGrouping(CHANNELS, (2, 4, 8), 3, False), torch.randn(1, CHANNELS, 3, 4)
    k1 = module.stages[0](features)
    k2 = module.stages[1](features + k1 / 2)
    k3 = module.stages[2](features - k1 + 2 * k2)
    torch.testing.assert_close(module(features), features + (k1 + 4 * k2 + k3) / 6)


def test_one_scale_is_a_residual_and_none_changes_nothing():
    one, features = MultiScaleGrouping(CHANNELS, (4,), 3, True), torch.randn(1, CHANNELS, 3, 4)
    torch.testing.assert_close(one(features), features + one.stages[0](features))
    assert torch.equal(MultiScaleGrouping(CHANNELS, (), 3, True)(features), features)
