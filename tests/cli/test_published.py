"""Results that courses and books have published, through the command."""

import json
from pathlib import Path

import pytest

TEXTBOOK = "fit --method gd --cost sum --no-intercept --stop step --tol 3e-4"


@pytest.mark.parametrize("name", ["heart_scale", "heart_scale.mat"])
def test_heart_scale_costs(run, reference_data, name):
    folder = reference_data / "heart_scale"
    published = json.loads((folder / "expected.json").read_text())["published_first_15_costs"]
    result = run(f"{TEXTBOOK} --rate 1e-4 --trace", folder / name)
    assert result.code == 0
    assert [line.split()[1] for line in result.out.splitlines()[1:16]] == published
    assert "Stopped after 315 iterations" in result.out
    assert "coefficients 20%" in result.out
    assert "62.586648" in result.out


def test_heart_scale_diverges_at_a_large_rate(run, reference_data):
    result = run(f"{TEXTBOOK} --rate 0.01", reference_data / "heart_scale/heart_scale")
    assert result.code == 1
    assert "largest stable rate is 0.00267" in result.out


def test_food_truck_profit(run, reference_data):
    line = "fit --method gd --rate 0.01 --max-iter 1500 --json"
    fit = run(line, reference_data / "andrew_ng/ex1data1.txt").json
    theta = fit["intercept"], fit["coefficients"]["col1"]
    assert (fit["cost_history"][0], *theta) == pytest.approx((32.0727, -3.6303, 1.1664), abs=5e-5)


def test_house_price(run, reference_data):
    run("fit -o m.json", reference_data / "andrew_ng/ex1data2.txt")
    Path("new.csv").write_text("1650,3\n")
    (row,) = run("predict m.json new.csv").rows
    assert float(row["prediction"]) == pytest.approx(293081.46, abs=0.005)


def test_admission(run, reference_data):
    fit = run("fit --loss logistic --json -o m.json", reference_data / "andrew_ng/ex2data1.txt")
    assert fit.json["cost"] == pytest.approx(0.203498, abs=5e-7)
    Path("new.csv").write_text("45,85\n")
    (row,) = run("predict m.json new.csv").rows
    assert row["prediction"] == "1"
    assert float(row["probability_1"]) == pytest.approx(0.7763, abs=5e-5)
