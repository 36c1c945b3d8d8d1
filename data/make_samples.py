"""Writes the samples in this folder: `python data/make_samples.py`. Needs scikit-learn."""

import csv
from pathlib import Path

import numpy as np
from sklearn.datasets import load_digits


def write(path, header, rows):
    with open(path, "w", newline="") as file:
        csv.writer(file, lineterminator="\n").writerows([header, *rows])


def digits(folder, random):
    pixels, truth = load_digits(return_X_y=True)
    known = {row for digit in range(10) for row in random.choice(np.flatnonzero(truth == digit), 5, replace=False)}
    names = [f"pixel_{y}_{x}" for y in range(8) for x in range(8)]
    rows = [[id, *pixels[id].astype(int), truth[id] if id in known else ""] for id in range(len(truth))]
    write(folder / "digits.csv", ["id", *names, "digit"], rows)
    write(folder / "digits_truth.csv", ["id", "digit"], enumerate(truth))


def booksellers(folder, random, count=600, rated=36):
    # For each rating: days to ship, share of orders returned, orders a month, and the odds of each kind of shop.
    habits = {
        "good": (1.8, 0.02, 220, [0.5, 0.35, 0.15]),
        "fair": (4.0, 0.06, 90, [0.35, 0.35, 0.3]),
        "poor": (8.5, 0.14, 35, [0.2, 0.3, 0.5]),
    }
    rows, truth = [], []
    for number, rating in enumerate(random.choice(list(habits), count, p=[0.45, 0.35, 0.2])):
        days, returned, orders, shops = habits[rating]
        id = f"S{number + 1:04}"
        truth.append([id, rating])
        rows.append(
            [
                id,
                random.choice(["general", "antiquarian", "marketplace"], p=shops),
                np.datetime64("2015-01-01") + random.integers(3650),
                round(days * random.lognormal(0, 0.22), 1),
                round(returned * random.lognormal(0, 0.25), 3) if random.random() > 0.05 else "",
                round(orders * random.lognormal(0, 0.35)),
                str(random.random() < (0.85 if rating == "good" else 0.4)).lower(),
                rating if number < rated else "",
            ]
        )
    header = ["id", "shop", "joined", "days_to_ship", "returned", "orders_a_month", "tracks_parcels", "rating"]
    write(folder / "booksellers.csv", header, rows)
    write(folder / "booksellers_truth.csv", ["id", "rating"], truth)


def main(folder):
    digits(folder, np.random.default_rng(0))
    booksellers(folder, np.random.default_rng(0))


if __name__ == "__main__":
    main(Path(__file__).parent)
