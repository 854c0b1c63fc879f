import numpy as np
import pytest

from saol_es.model.quantile_scores import central_intervals, score_quantiles, shared_pinball, uncrossed

NAN = float("nan")


def test_only_mirrored_levels_form_an_interval():
    intervals = central_intervals((0.025, 0.1, 0.3, 0.5, 0.9, 0.975))
    assert [(each.low, each.high, each.name) for each in intervals] == [(0, 5, "95%"), (1, 4, "80%")]


def test_twice_the_loss_is_the_weighted_interval_score():
    low, median, high, outcome, alpha = 2.0, 3.0, 7.0, 9.0, 0.2
    interval_score = high - low + 2 / alpha * (outcome - high)
    published = (abs(outcome - median) / 2 + alpha / 2 * interval_score) / 1.5
    scores = score_quantiles((0.1, 0.5, 0.9), np.array([[low, median, high]]), np.array([outcome]))
    assert scores["quantiles"].values["wis"][0] == pytest.approx(published)


def test_an_interval_holds_its_ends_and_an_unknown_outcome_has_no_score():
    scores = score_quantiles((0.1, 0.9), np.array([[0.0, 2.0]] * 4), np.array([0.0, 3.0, -1.0, NAN]))
    np.testing.assert_array_equal(scores["intervals"].values["covered"], [[1, 0, 0, NAN]])
    np.testing.assert_array_equal(scores["intervals"].values["width"], [[2, 2, 2, NAN]])
    np.testing.assert_array_equal(scores["levels"].values["below"], [[0.1, 0, 1, NAN], [1, 0, 1, NAN]])


def test_crossed_quantiles_are_sorted_around_their_gaps():
    given = np.array([[3.0, NAN, 1.0, 2.0], [NAN, 1.0, 1.0, 2.0]])
    np.testing.assert_array_equal(uncrossed(given), [[1, NAN, 2, 3], given[1]])


def test_an_expert_is_compared_on_the_levels_that_it_gave():
    experts = np.array([[[0.0, 4.0], [NAN, 11.0], [NAN, NAN]]])
    theirs, ours = shared_pinball((0.1, 0.9), np.array([[0.0, 3.0]]), experts, np.array([1.0]))
    np.testing.assert_allclose(theirs[:, 0], [0.2, 1.0, NAN])
    np.testing.assert_allclose(ours[:, 0], [0.15, 0.2, NAN])
