import io
import json
import warnings
import zipfile
from pathlib import Path

import numpy as np
import pytest

import ppl

pytestmark = pytest.mark.filterwarnings("error::ppl.PplWarning")

SAMPLED = """m ~ Normal(0, 1); tau ~ HalfNormal(1)
for c in unique(city) { u[c] ~ StudentT(5, m, tau) }
observe y ~ Poisson(exp(u[city]))
coin ~ Beta(1, 1); observe 1 ~ Bernoulli(coin)
data at = 1
query rate = exp(m) * at"""
DATA = {"city": ["Oslo", "Lima", "Rome", "Bern"] * 3, "y": [3, 0, 1, 5, 4, 1, 1, 7, 2, 0, 2, 4]}


def assert_agree(found, truth):
    assert found.reliable
    assert abs(found.value - truth.value) <= 4.5 * np.hypot(found.mcse or 0, truth.mcse or 0) + 1e-7


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    fit, path = ppl.infer(SAMPLED, DATA), tmp_path_factory.mktemp("fits") / "m.fit"
    fit.save(path)
    return fit, path


@pytest.fixture
def no_sampling(monkeypatch, saved):
    monkeypatch.delattr("ppl.inference.sampling.sampler.sample")


def rewritten(path, target, change):
    with zipfile.ZipFile(path) as old, zipfile.ZipFile(target, "w") as new:
        members = {name: old.read(name) for name in old.namelist()}
        index = json.loads(members.pop("fit.json"))
        change(index, members)
        for name, content in {"fit.json": json.dumps(index), **members}.items():
            new.writestr(name, content)
    return target


def test_a_loaded_fit_answers_without_sampling(saved, no_sampling):
    fit, loaded = saved[0], ppl.load_posterior(saved[1])
    assert list(loaded) == list(fit)
    assert loaded.results[0].mean == pytest.approx(fit.results[0].mean)
    for query in ('E(u["Bern"] - u["Lima"])', "E(rate)", "P(sample(Poisson(exp(m))) > 2)"):
        assert_agree(loaded.query(query), fit.query(query))
    assert loaded["coin"].closed_form == "Beta(2, 1)"
    assert loaded["tau"].algorithm == fit["tau"].algorithm
    assert loaded.predict({"city": ["Oslo"]})["y"].mean == fit.predict({"city": ["Oslo"]})["y"].mean


def test_a_condition_weighs_the_saved_draws(saved, no_sampling):
    draws = saved[0].draws(20_000)
    found = ppl.load_posterior(saved[1]).query("E(tau | m > 0.5)")
    assert found.value == pytest.approx(draws["tau"][draws["m"] > 0.5].mean(), abs=4.5 * found.mcse)


def test_a_condition_that_no_draw_meets_is_fitted(tmp_path):
    fit = ppl.infer("m ~ Normal(0, 1); observe 1 ~ StudentT(3, m, 1)")
    fit.save(tmp_path / "m.fit")
    assert_agree(ppl.load_posterior(tmp_path / "m.fit").query("E(m | m > 6)"), fit.query("E(m | m > 6)"))


def test_saving_again_changes_nothing(saved, no_sampling, tmp_path):
    ppl.load_posterior(saved[1]).save(tmp_path / "again.fit")
    again = ppl.load_posterior(tmp_path / "again.fit")
    assert again["m"].mean == pytest.approx(ppl.load_posterior(saved[1])["m"].mean, abs=1e-12)


def test_data_that_no_observation_reads_is_supplied_without_sampling(saved, monkeypatch):
    live, loaded = ppl.Session(DATA), ppl.Session()
    before = live.run(SAMPLED)[0].mean
    loaded.load(saved[1])
    monkeypatch.delattr("ppl.inference.sampling.sampler.sample")
    for session in (live, loaded):
        session.supply({"at": 2})
        session.supply({"unread": 5})
        assert session.query("E(rate)").value == pytest.approx(2 * before)


def test_data_that_is_observed_is_fitted_again(tmp_path):
    session = ppl.Session({"low": 0})
    session.run("m ~ Normal(0, 1); observe 1 ~ StudentT(3, m, 1); observe m > low")
    session.save(tmp_path / "m.fit")
    loaded = ppl.Session()
    loaded.load(tmp_path / "m.fit")
    session.supply({"low": -9})  # which every saved draw satisfies
    with pytest.warns(ppl.PplWarning, match="fitted again"):
        loaded.supply({"low": -9})
    assert loaded.query("P(m < 0)").value == session.query("P(m < 0)").value > 0.1


def test_exact_answers_data_and_options_come_back_as_they_were(tmp_path):
    data = {
        "k": {("a", 1): [1, None]},
        "big": 2**80,
        "far": -np.inf,
        "s": ["é", None],
        "X": np.eye(2, dtype=int),
    }
    fit = ppl.infer("d ~ DiscreteUniform(1, 6); observe d > 3", data | {"bad": object()}, fractions=True)
    fit.save(tmp_path / "m.fit")
    loaded = ppl.load_posterior(tmp_path / "m.fit")
    assert loaded.query("P(d == 4)").fraction == "1/3"
    assert [loaded.query(name).value for name in data] == [fit.query(name).value for name in data]
    with pytest.raises(ppl.PplError, match="cannot be data"):
        loaded.query("bad")


def test_lent_functions_are_lent_again(tmp_path):
    ppl.infer("m ~ Normal(0, 1); observe 1 ~ Normal(f(m), 1)", functions={"f": np.sin}).save(
        tmp_path / "m.fit"
    )
    assert ppl.load_posterior(tmp_path / "m.fit", functions={"f": np.sin})["m"].reliable
    with pytest.raises(ppl.PplError, match="Python lent it"):
        ppl.load_posterior(tmp_path / "m.fit")
    with pytest.raises(ppl.PplError, match="do not fit the saved program"):
        ppl.load_posterior(tmp_path / "m.fit", functions={"f": np.cos})


def test_addresses_do_not_depend_on_how_a_loop_is_run(tmp_path, monkeypatch):
    model = """def effect() { return sample(StudentT(5, 0, 1)) }
    for i in range(4) {
        if x[i] > 1 { first = effect() } else { first = 0 }
        u[i] = first + 3 * effect()
        observe x[i] ~ Normal(u[i], 1)
    }"""
    means = []
    for rounds_at_once in (4, 99):
        monkeypatch.setattr("ppl.interpreter.execution.loops.MIN_ROUNDS_AT_ONCE", rounds_at_once)
        ppl.infer(model, {"x": [0, 2, 1, 3]}, ess=400, method="importance").save(tmp_path / "m.fit")
        means.append(ppl.load_posterior(tmp_path / "m.fit")["u"].mean)
        monkeypatch.setattr("ppl.interpreter.execution.loops.MIN_ROUNDS_AT_ONCE", 103 - rounds_at_once)
        assert ppl.load_posterior(tmp_path / "m.fit")["u"].mean == pytest.approx(means[-1])


def test_the_first_format_opens_for_good(no_sampling):
    """The file is never to be made again: it stands for those that users keep."""
    warnings.simplefilter("ignore", ppl.PplWarning)  # it has few draws, to keep it small
    fit = ppl.load_posterior(Path(__file__).with_name("version_1.fit"))
    expected = json.loads(Path(__file__).with_name("version_1.json").read_text())
    assert {query: fit.query(query).value for query in expected} == pytest.approx(expected, rel=1e-9)
    assert len(fit.predict({"city": ["Kyiv", "Oslo"], "x": [1, 2]})["y"].mean) == 2


def test_the_first_format_keeps_the_meaning_of_every_kind_of_draw(no_sampling):
    """Like the other, this file is never to be made again."""
    warnings.simplefilter("ignore", ppl.PplWarning)
    fit = ppl.load_posterior(Path(__file__).with_name("version_1_kinds.fit"))
    expected = json.loads(Path(__file__).with_name("version_1_kinds.json").read_text())
    assert {query: fit.query(query).value for query in expected} == pytest.approx(expected, rel=1e-9)


def pickled(index, members):
    file = io.BytesIO()
    np.save(file, np.array([print], object))
    members[index["sample"]["weights"]["array"]] = file.getvalue()


def edit(old, new):
    def change(index, _):
        program = index["steps"][0]["programs"][0]
        program["text"] = program["text"].replace(old, new)

    return change


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda index, _: index.update(version=2), "from a newer ppl"),
        (lambda index, _: index.update(format="other"), "not a fit that ppl saved"),
        (lambda index, _: index.pop("steps"), "is damaged: it lacks 'steps'"),
        (lambda index, _: index.update(steps=[3]), "is damaged"),
        (lambda index, _: index["sample"].update(ess="many"), "is damaged"),
        (lambda _, members: members.popitem(), "is damaged"),
        (pickled, "is damaged"),
        (lambda index, _: index["sample"]["sites"].pop(), "they lack u"),
        (edit("Normal(0, 1)", "Normal(0, 2)"), "their density is not what it was"),
        (edit("m ~", "\nm ~"), "do not fit the saved program"),
        (lambda index, _: index["data"].update(y=[1] * 12), "their density is not what it was"),
    ],
)
def test_a_file_that_was_changed_is_refused(saved, tmp_path, change, message):
    with pytest.raises(ppl.PplError, match=message):
        ppl.load_posterior(rewritten(saved[1], tmp_path / "changed.fit", change))


def test_keys_that_this_release_does_not_know_are_passed_over(saved, tmp_path):
    path = rewritten(saved[1], tmp_path / "m.fit", lambda index, _: index["options"].update(later=1))
    assert ppl.load_posterior(path)["m"].reliable


def test_a_truncated_corrupt_or_foreign_file_is_refused(saved, tmp_path):
    whole, middle = saved[1].read_bytes(), saved[1].stat().st_size // 2
    flipped = whole[:middle] + bytes([whole[middle] ^ 1]) + whole[middle + 1 :]
    for content in (whole[:-1], whole[:middle], whole[:3], flipped, b"", b"x ~ Normal(0, 1)"):
        (tmp_path / "m.fit").write_bytes(content)
        with pytest.raises(
            ppl.PplError,
            match="damaged or cut short" if len(content) > 16 or b"PK" in content else "not a fit",
        ):
            ppl.load_posterior(tmp_path / "m.fit")


def test_what_is_not_saved(saved, tmp_path):
    with pytest.raises(ppl.PplError, match=r"ends in \.fit"):
        saved[0].save(tmp_path / "model.ppl")
    with pytest.raises(ppl.PplError, match="itself a prediction"):
        saved[0].predict({"city": ["Oslo"]}).save(tmp_path / "m.fit")
    assert not list(tmp_path.iterdir())
