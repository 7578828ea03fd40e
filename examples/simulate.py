"""Writes the loans, claims, customers and survey beside this file. All are simulated, and describe no real people."""

from pathlib import Path

import numpy as np
import polars as pl
import pyreadstat

rng = np.random.default_rng(0)
folder = Path(__file__).parent

n = 8000
grade = rng.choice(7, n, p=[0.16, 0.24, 0.24, 0.16, 0.1, 0.06, 0.04])
income = np.exp(rng.normal(10.7 - 0.04 * grade, 0.45)).round(-2)
debt = np.clip(rng.normal(0.24 + 0.015 * grade, 0.11), 0, 0.9).round(3)
late = rng.poisson(0.12 + 0.07 * grade)
region = rng.choice(["east", "north", "south", "west"], n)
odds = -4.2 + 0.33 * grade + 3.5 * np.maximum(debt - 0.3, 0) + 0.8 * (late > 0) + 0.7 * (income < 30_000)
loans = {
    "loan_id": np.arange(100_001, 100_001 + n),
    "grade": np.array(list("ABCDEFG"))[grade],
    "income": pl.Series(np.where(rng.random(n) < 0.04, np.nan, income), nan_to_null=True).cast(pl.Int64),
    "debt_ratio": debt,
    "late_payments": late,
    "age": rng.integers(21, 71, n),
    "region": region,
    "defaulted": np.where(rng.random(n) < 1 / (1 + np.exp(-odds)), "yes", "no"),
}
pl.DataFrame(loans).write_csv(folder / "loans.csv")

age, area = rng.integers(18, 81, n), rng.choice(["city", "rural", "town"], n)
power, years = rng.integers(4, 21, n) * 10, np.minimum(rng.uniform(0.05, 1.6, n), 1).round(2)
rate = 0.1 * np.where(age <= 25, 2.8, 1) * np.where(area == "city", 1.8, 1) * np.where(power > 150, 1.7, 1)
claims = {"driver_age": age, "area": area, "power": power, "years": years, "claims": rng.poisson(rate * years)}
pl.DataFrame(claims).write_csv(folder / "claims.csv")

n = 2000
plan, calls, fee = rng.choice(["monthly", "yearly"], n), rng.poisson(1.2, n), rng.integers(4, 17, n) * 5
hazard = np.where(plan == "monthly", 2.5, 1) * np.where(calls > 2, 2.2, 1) * np.where(fee > 60, 1.6, 1)
lifetime, observed = 70 * rng.weibull(1.2, n) / hazard ** (1 / 1.2), rng.uniform(1, 48, n)
customers = {"plan": plan, "support_calls": calls, "fee": fee, "months": np.ceil(np.minimum(lifetime, observed))}
customers["left"] = np.where(lifetime <= observed, "yes", "no")
pl.DataFrame(customers).cast({"months": pl.Int64}).write_csv(folder / "customers.csv")

age, home, rides = rng.integers(18, 81, n), rng.integers(1, 5, n), rng.choice([1, 2, 3, 4, 9], n, p=[0.24] * 4 + [0.04])
odds = -1.2 + np.array([0, 0, 0.1, 1, 2, *[0] * 5])[rides] + 0.9 * (home == 1) - 0.9 * (age > 60)
survey = {"age": age, "home": home, "rides": rides, "weight": rng.uniform(0.5, 1.5, n).round(2)}
survey["satisfied"] = 1 * (rng.random(n) < 1 / (1 + np.exp(-odds)))
pyreadstat.write_sav(
    pl.DataFrame(survey),
    folder / "survey.sav",
    row_compress=True,
    column_labels={"age": "Age", "home": "Home", "rides": "Bus rides", "satisfied": "Satisfied"},
    variable_value_labels={
        "home": {1: "City", 2: "Suburb", 3: "Town", 4: "Village"},
        "rides": {1: "Never", 2: "Monthly", 3: "Weekly", 4: "Daily", 9: "No answer"},
        "satisfied": {0: "No", 1: "Yes"},
    },
    missing_ranges={"rides": [9]},
    variable_measure={"age": "scale", "home": "nominal", "rides": "ordinal"},
)
