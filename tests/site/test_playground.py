"""The playground, from disk and by keyboard, against the package's answers."""

import numpy as np
import pytest
from playwright.sync_api import expect
from scipy.optimize import minimize
from scipy.special import log_softmax

from polychotomy import CodedClassifier, GPAggregator, LossDecoder, codes
from polychotomy.datasets import running_example
from polychotomy.dichotomizers import LinearSVM, fit_dichotomizers

pytestmark = pytest.mark.slow
X, y = running_example()
X_NEW, Y_NEW = running_example(1000, random_state=1)
CODES = {
    "one-vs-all": codes.one_vs_all(4),
    "all-pairs": codes.all_pairs(4),
    "ordinal": codes.ordinal(4),
    "complete": codes.complete(4),
    "all 25": codes.sparse_random(4, 25),
}


@pytest.fixture
def playground(reader):
    return reader.open("book/index.html", from_disk=True).locator(".playground")


def assert_shows(playground, code, model):
    accuracy = float(playground.locator(".accuracy").inner_text().rstrip("%"))
    assert accuracy == pytest.approx(100 * model.score(X_NEW, Y_NEW), abs=0.11)
    distance = codes.row_distances(code)[np.triu_indices(4, 1)].min()
    assert float(playground.locator(".distance").inner_text()) == distance


def fitted(code, decoder):
    return CodedClassifier(LinearSVM(), code, decoder).fit(X, y)


def choose(playground, **choices):
    for menu, option in choices.items():
        playground.locator(f"[name={menu}]").select_option(option)


def shown_weights(playground):
    return [float(text) for text in playground.locator("td output").all_inner_texts()]


@pytest.mark.parametrize(
    ("name", "loss"),
    [("one-vs-all", "hinge"), ("all-pairs", "hamming"), ("ordinal", "dot"), ("all 25", "hinge")],
)
def test_codes_and_decoders_give_the_packages_accuracy(playground, name, loss):
    choose(playground, code=name, loss=loss)
    assert_shows(playground, CODES[name], fitted(CODES[name], LossDecoder(loss=loss)))
    choose(playground, loss="cross-entropy", weighting="learned")
    assert_shows(playground, CODES[name], fitted(CODES[name], GPAggregator()))


def test_the_penalty_moves_by_keyboard(playground):
    def regions():
        return playground.locator("canvas").evaluate("canvas => canvas.toDataURL()")

    choose(playground, weighting="learned")
    before = regions()
    playground.locator("[name=lam]").press("End")
    weights = fitted(CODES["complete"], GPAggregator(lam=10**2.5)).decoder_.weights_
    np.testing.assert_allclose(shown_weights(playground), weights, atol=0.006)
    assert regions() != before


def test_learned_weights_are_optimal_for_the_chosen_loss(playground):
    choose(playground, loss="hamming", weighting="learned")
    code = CODES["complete"]
    u = fit_dichotomizers(LinearSVM(), X, y, code).held_out_log_odds
    wrong = (1 - np.sign(code * u[:, None])) / 2

    def objective(w):
        return w.sum() - log_softmax(-wrong @ w, axis=1)[range(len(y)), y].sum()

    best = minimize(objective, np.ones(7), bounds=7 * [(0, None)]).fun
    assert objective(np.array(shown_weights(playground))) == pytest.approx(best, abs=0.01)


def test_moving_a_weight_changes_nothing_else(playground):
    choose(playground, loss="hamming")
    playground.locator("[name=weight-6]").press("Home")
    without = fitted(CODES["complete"][:, :6], LossDecoder(loss="hamming"))
    assert_shows(playground, CODES["complete"], without)
    assert playground.locator("[name=weighting]").input_value() == "own"


def test_your_own_code_and_weights_return(playground):
    playground.locator("[name=entry-0-2]").click()
    playground.locator("[name=weight-1]").press("End")
    own = playground.inner_text()
    choose(playground, code="ordinal", weighting="equal")
    assert playground.inner_text() != own
    choose(playground, code="own", weighting="own")
    assert playground.inner_text() == own


def test_own_weights_stay_with_their_code(playground):
    playground.locator("[name=weight-1]").press("End")
    choose(playground, code="ordinal")
    assert shown_weights(playground) == [1, 1, 1]
    playground.locator("[name=weight-2]").press("Home")
    choose(playground, code="complete")
    assert shown_weights(playground) == [1, 3, 1, 1, 1, 1, 1]
    choose(playground, code="ordinal")
    assert shown_weights(playground) == [1, 1, 0]
    playground.get_by_text("Remove the last").click()
    playground.get_by_text("Add a column").click()
    assert shown_weights(playground) == [1, 1, 1]


@pytest.mark.parametrize("width", [360, 1280])
def test_an_added_column_is_seen_beside_the_row_names(playground, reader, width):
    reader.page.set_viewport_size({"width": width, "height": 700})
    for _ in range(5):
        playground.get_by_text("Add a column").click()
    for part in ("[name=entry-0-11]", "[name=weight-11]", "th:has-text('class 0')"):
        expect(playground.locator(part)).to_be_in_viewport(ratio=0.9)


def test_after_going_back_the_menus_and_the_result_agree(playground, reader):
    choose(playground, code="ordinal", loss="hamming")
    reader.open("book/cite.html", from_disk=True).go_back()
    name, loss = (playground.locator(f"[name={menu}]").input_value() for menu in ("code", "loss"))
    assert_shows(playground, CODES[name], fitted(CODES[name], LossDecoder(loss=loss)))


def test_a_phone_shows_the_controls_and_the_result_together(playground):
    menus, picture = (playground.locator(part).bounding_box() for part in (".menus", "canvas"))
    header = 60
    assert picture["y"] + picture["height"] - menus["y"] < 700 - header
    assert picture["width"] > 280


def test_a_laptop_opens_on_the_instructions_the_controls_and_the_result(playground, reader):
    reader.page.set_viewport_size({"width": 1280, "height": 800})
    reader.page.wait_for_function("!document.getAnimations().length")  # the sidebar slides in
    instructions = reader.page.locator(".screen-only").bounding_box()
    menus, picture = (playground.locator(part).bounding_box() for part in (".menus", "canvas"))
    assert 0 < instructions["y"] < menus["y"] < picture["y"] + picture["height"] < 800


def test_an_entry_changes_by_keyboard_and_an_invalid_code_says_why(playground):
    choose(playground, code="ordinal")
    code = CODES["ordinal"].copy()
    playground.locator("[name=entry-0-2]").press("Enter")
    code[0, 2] = 0
    assert_shows(playground, code, fitted(code, LossDecoder()))
    playground.locator("[name=entry-3-2]").press("Enter")
    assert "Column 2 has no class at +" in playground.locator(".status").inner_text()
    playground.get_by_text("Remove the last").press("Enter")
    assert "Rows 2 and 3 are equal" in playground.locator(".status").inner_text()


def test_the_playground_and_its_instructions_are_not_printed(playground, reader):
    assert playground.is_visible()
    reader.page.emulate_media(media="print")
    assert not playground.is_visible() and not reader.page.locator(".screen-only").is_visible()
