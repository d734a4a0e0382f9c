from itertools import permutations

import pytest
import torch
from torch.nn import functional as F

from hintseg.recipes import TrainingSettings
from hintseg.training.latent import Latents, matched_kld, pairwise_kld
from hintseg.training.losses import cam_loss, matched_mask_distance, pairwise_mask_distance, self_loss
from hintseg.training.matching import Predicted, Wanted, match
from hintseg.training.sampling import POINTS, CellSampler

CELLS = 30


def case(queries, objects, seed=0):
    torch.manual_seed(seed)
    kinds = torch.tensor([[1, 0, 0], [0, 0.5, 0.5], [0, 0, 0]])[torch.randint(3, (objects,))]
    latents = Latents(torch.randn(objects, 3, 8), kinds)
    return (
        Predicted(3 * torch.randn(queries, 4), torch.randn(queries, 3, 8), 3 * torch.randn(queries, CELLS)),
        Wanted(torch.randint(3, (objects,)), latents, torch.rand(objects, 3, CELLS).round()),
    )


def distance(logits, mask):
    dice = 1 - (2 * (logits.sigmoid() * mask).sum() + 1) / (logits.sigmoid().sum() + mask.sum() + 1)
    return float(F.binary_cross_entropy_with_logits(logits, mask) + dice)


def cost(predicted, wanted, query, item, settings):
    tokens = zip(predicted.latents[query], wanted.latents.tokens[item], wanted.latents.weights[item], strict=True)
    kld = sum(share * F.kl_div(ours.log_softmax(0), sams.softmax(0), reduction="sum") for ours, sams, share in tokens)
    nearest = min(distance(predicted.masks[query], mask) for mask in wanted.masks[item])
    chance = predicted.classes[query].softmax(0)[wanted.classes[item]]
    return float(-settings.alpha * chance + settings.beta * kld + settings.gamma * nearest)


@pytest.mark.parametrize("weights", [{}, {"beta": 0}, {"alpha": 20, "gamma": 1}])
@pytest.mark.parametrize(("queries", "objects"), [(5, 3), (4, 4), (2, 4), (3, 1), (3, 0)])
def test_the_matcher_agrees_with_brute_force(queries, objects, weights):
    settings, count = TrainingSettings(**weights), min(queries, objects)
    for seed in range(4):
        predicted, wanted = case(queries, objects, seed)
        costs = {(q, n): cost(predicted, wanted, q, n, settings) for q in range(queries) for n in range(objects)}
        least = min(
            sum(costs[pair] for pair in zip(some, others, strict=True))
            for some in permutations(range(queries), count)
            for others in permutations(range(objects), count)
        )
        pairs = match(predicted, wanted, torch.arange(CELLS), settings)
        assert len(pairs.queries.unique()) == len(pairs.objects.unique()) == count
        found = torch.stack(pairs, dim=1).tolist()
        assert sum(costs[query, item] for query, item, _ in found) == pytest.approx(least, abs=1e-4)
        for query, item, candidate in found:
            distances = [distance(predicted.masks[query], mask) for mask in wanted.masks[item]]
            assert distances[candidate] == min(distances)


def test_matched_losses_are_the_diagonal_of_the_pairwise_ones():
    predicted, wanted = case(4, 4)
    valid = (torch.arange(CELLS) < 20).float()
    masks = predicted.masks, wanted.masks, valid
    with torch.autocast("cpu", torch.bfloat16):
        distances, klds = matched_mask_distance(*masks), matched_kld(predicted.latents, wanted.latents)
    torch.testing.assert_close(distances, pairwise_mask_distance(*masks)[0].diagonal())
    torch.testing.assert_close(klds, pairwise_kld(predicted.latents, wanted.latents).diagonal())
    cut = matched_mask_distance(predicted.masks[:, :20], wanted.masks[..., :20], valid[:20])
    torch.testing.assert_close(distances, cut)


def test_self_enhancement_moves_a_class_map_towards_its_masks_and_not_back():
    maps = torch.zeros(2, 4, 4, requires_grad=True)
    masks = torch.full((2, 4, 4), -9.0)
    masks[0, 0], masks[1, 3] = 9, 9
    self_loss(maps, masks.requires_grad_(), torch.tensor([1, 1]), torch.ones(4, 4)).backward()
    assert masks.grad is None
    assert not maps.grad[0].any()
    assert maps.grad[1, :, 0].sign().tolist() == [-1, 1, 1, -1]


def test_the_class_map_loss_pools_only_valid_cells():
    maps, valid = torch.tensor([[[9.0, -99]], [[-9, 99]]]), torch.tensor([[1.0, 1, 0, 0]])
    assert cam_loss(maps, torch.tensor([1.0, 0]), valid) < 0.001


def test_large_maps_are_sampled_at_valid_cells_and_mostly_where_uncertain():
    valid, logits = torch.ones(256, 256), torch.full((2, 256, 256), 9.0)
    valid[:, :64], logits[:, :128] = 0, 0.1
    cells = CellSampler(valid, 1).uncertain(logits.flatten(1))
    assert cells.shape == (2, POINTS)
    assert valid.flatten()[cells].all() and valid.flatten()[CellSampler(valid, 1).uniform()].all()
    assert (cells < 128 * 256).float().mean() > 0.85
    assert torch.equal(cells, CellSampler(valid, 1).uncertain(logits.flatten(1)))
