"""`label --method auto` and `compare`: accuracy, honesty, and cost."""

import tempfile
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

import fewlabel
from benchmarks.harness import Settings, fashion, report, table, timed
from benchmarks.propagation import fashion_draws, predicted, write_latent_blobs

SETS = "ssl_g241c", "ssl_digit1", "ssl_coil", "pendigits", "satimage", "fashion"


def public_set(settings: Settings, name: str) -> tuple[np.ndarray, np.ndarray, list[np.ndarray]]:
    """Features, class numbers, and for each of the four draws, which rows keep their label."""
    if name == "fashion":
        features, truth = fashion(settings)
    else:
        rows = pq.read_table(settings.data / f"{name}.parquet")
        features = rows["features"].combine_chunks().flatten().to_numpy().reshape(len(rows), -1)
        truth = np.unique(rows["label"].to_numpy(), return_inverse=True)[1]
    draws = pq.read_table(settings.data / "draws.parquet", filters=[("dataset", "=", name)])["labelled_ids"]
    return features, truth, [np.isin(np.arange(len(truth)), ids) for ids in draws.to_pylist()]


def labeled(features: np.ndarray, truth: np.ndarray, known: np.ndarray) -> pa.Table:
    return table(features, label=pa.array(truth, mask=~known))


def label(rows, **options):
    return fewlabel.label(rows, label="label", keep="id", **options)


def so_many_of_each(truth: np.ndarray, count: int, random: np.random.Generator) -> np.ndarray:
    chosen = [random.choice(np.flatnonzero(truth == each), count, replace=False) for each in np.unique(truth)]
    return np.isin(np.arange(len(truth)), chosen)


def filled_in(result, truth: np.ndarray) -> pa.Table:
    """`label_next.csv` with the true labels."""
    ids, picks = ([row[key] for row in result.report["label_next"]] for key in ("id", "pick"))
    return pa.table({"id": ids, "fewlabel_pick": picks, "label": truth[ids]})


def calibration_error(confidence: np.ndarray, right: np.ndarray) -> float:
    """Over ten bins of equal width."""
    return np.abs(np.bincount(np.minimum(10 * confidence, 9).astype(int), confidence - right)).sum() / len(right)


def bench_auto_accuracy(settings: Settings, sets=SETS) -> None:
    print("| set | right | by draw | its own estimate | unlabelled rows helped |")
    means = []
    for name in sets:
        features, truth, draws = public_set(settings, name)
        results = [label(labeled(features, truth, known)) for known in draws]
        right = [np.mean((predicted(result) == truth)[~known]) for result, known in zip(results, draws, strict=True)]
        said = np.mean([result.report["table"][0]["score"] for result in results])
        helped = ", ".join(result.report["unlabeled_helped"] for result in results)
        means.append(np.mean(right))
        print(f"| {name} | {means[-1]:.2%} | {np.round(right, 3)} | {said:.1%} | {helped} |", flush=True)
    print(f"| mean | {np.mean(means):.2%} |")


def bench_auto_advice(settings: Settings, sets=SETS, draws: int = 4) -> None:
    """From 10 labels a class. Gains are on the rows still unlabelled, then on those that neither choice labelled."""
    print("| set | calibration error | label_next.csv | random rows | label_next.csv, same rows | random, same rows |")
    means = []
    for name in sets:
        features, truth, _ = public_set(settings, name)
        figures = []
        for draw in range(draws):
            known = so_many_of_each(truth, 10, random := np.random.default_rng(draw))
            first = label(rows := labeled(features, truth, known))
            advised = filled_in(first, truth)
            drawn = random.choice(np.flatnonzero(~known), len(advised), replace=False)
            right = predicted(first) == truth
            error = calibration_error(first.rows["confidence"].to_numpy()[~known], right[~known])
            seconds = [label(rows, labels=more) for more in (advised, pa.table({"id": drawn, "label": truth[drawn]}))]
            now_right = [predicted(second) == truth for second in seconds]
            left = [~second.rows["label_given"].to_numpy() for second in seconds]
            gains = [now[rest].mean() - right[~known].mean() for now, rest in zip(now_right, left, strict=True)]
            neither = left[0] & left[1]
            figures.append([error, *gains, *(now[neither].mean() - right[neither].mean() for now in now_right)])
        means.append(np.mean(figures, axis=0))
        print("| {} | {:.3f} | {:.2%} | {:.2%} | {:.2%} | {:.2%} |".format(name, *means[-1]), flush=True)
    print("| mean | {:.3f} | {:.2%} | {:.2%} | {:.2%} | {:.2%} |".format(*np.mean(means, axis=0)))


def two_classes(random: np.random.Generator, rare_share: float) -> tuple[np.ndarray, np.ndarray]:
    """2,000 rows of two Gaussians in 5 dimensions, between 1.5 and 4 deviations apart, of unequal spread."""
    truth = (random.random(2000) < rare_share).astype(np.int64)
    features = random.standard_normal((len(truth), 5)) * np.where(truth, random.uniform(1, 1.5), 1)[:, None]
    features[:, 0] += truth * random.uniform(1.5, 4)
    return features, truth


def covers(entry: dict, result, truth: np.ndarray) -> bool:
    unlabeled = ~result.rows["label_given"].to_numpy()
    return entry["low"] <= np.mean((predicted(result) == truth)[unlabeled]) <= entry["high"]


def bench_intervals(settings: Settings, runs: int = 100) -> None:
    """How often an interval holds the share of the unlabelled rows that the method, given all labels, gets right."""
    methods = "logistic", "propagation", "knn"
    print("| labels | auto | its mean width | compare | its mean width |")
    for title, rare_share, is_even, rounds in (
        ("60 drawn from 60:40 classes", 0.4, False, 1),
        ("30 each of 95:5 classes", 0.05, True, 1),
        ("the same, then label_next.csv", 0.05, True, 2),
    ):
        found = {"auto": [], "compare": []}
        for run in range(runs):
            features, truth = two_classes(random := np.random.default_rng([run, rounds]), rare_share)
            known = so_many_of_each(truth, 30, random) if is_even else random.permutation(len(truth)) < 60
            result, more = label(rows := labeled(features, truth, known)), None
            if rounds == 2:
                result = label(rows, labels=(more := filled_in(result, truth)))
            entries = [("auto", result.report["table"][0], result)]
            for entry in fewlabel.compare(rows, label="label", labels=more, methods=methods).report["table"][:-1]:
                entries.append(("compare", entry, label(rows, labels=more, method=entry["method"])))
            for command, entry, fitted in entries:
                found[command].append((covers(entry, fitted, truth), entry["high"] - entry["low"]))
        print(
            "| {} | {:.0%} | {:.2f} | {:.0%} | {:.2f} |".format(
                title, *np.mean(found["auto"], 0), *np.mean(found["compare"], 0)
            ),
            flush=True,
        )


def bench_random_labels(settings: Settings, runs: int = 100) -> None:
    claims = []
    for run in range(runs):
        features, _ = two_classes(random := np.random.default_rng(run), 0.5)
        features, classes, count = features[:500], 2 + run % 3, (20, 40, 100, 200)[run % 4]
        rows = labeled(features, random.integers(classes, size=500), random.permutation(500) < count)
        reports = label(rows).report, fewlabel.compare(rows, label="label").report
        beats = [any(entry["beats_baseline"] for entry in each["table"]) for each in reports]
        claims.append([*beats, reports[0]["unlabeled_helped"] == "yes"])
    print(
        "random labels, {} runs: some method beats the baseline in {:.0%} of auto's tables and {:.0%} of compare's;"
        " the unlabelled rows helped in {:.0%}".format(runs, *np.mean(claims, axis=0))
    )


def bench_auto(settings: Settings) -> None:
    from sklearn.semi_supervised import LabelSpreading

    features, truth, (known, *_) = fashion_draws(settings)
    rows = labeled(features, truth, known)
    ours = timed(lambda: label(rows), settings.repeats)
    spreading = LabelSpreading(kernel="knn", n_neighbors=10, alpha=0.99, max_iter=1000, n_jobs=-1)
    peer = timed(
        lambda: spreading.fit(features, np.where(known, truth, -1)).transduction_,
        settings.repeats,
        warm_up=lambda: spreading.fit(features[:5000], truth[:5000]),
    )
    right = [np.mean((found == truth)[~known]) for found in (predicted(ours.result), peer.result)]
    quality = "{:.1%} right against {:.1%}".format(*right)
    report("`label --method auto`, fashion, in process", ours, "scikit-learn `LabelSpreading`", peer, quality)


def bench_folds(settings: Settings) -> None:
    features, truth, (known, *_) = fashion_draws(settings)
    rows = labeled(features, truth, known)
    fit = timed(lambda: label(rows, method="propagation"), settings.repeats)
    folds = timed(lambda: fewlabel.compare(rows, label="label", methods="propagation", keep="id"), settings.repeats)
    print(f"propagation, fashion: a fit {fit.warm:.2f} s, five folds {folds.warm:.2f} s, {folds.warm / fit.warm:.2f}x")


def bench_auto_scale(settings: Settings, engine: str = "local", latents=(2, 3, 8)) -> None:
    """The same 20 labels among few rows and among many."""
    print("| latent | rows | engine | right | null | jobs | seconds |")
    for latent in latents:
        for rows in 20_000, 2_000_000:
            with tempfile.TemporaryDirectory() as name:
                truth, known = write_latent_blobs(Path(name) / "rows", rows, latent)
                started = time.perf_counter()
                result = label(Path(name) / "rows", out=Path(name) / "out", engine=engine)
                seconds, found = time.perf_counter() - started, predicted(result)
            print(
                f"| {latent} | {rows:,} | {engine} | {np.mean((found == truth)[~known]):.1%} | {np.sum(found < 0)} |"
                f" {len(result.report['jobs'])} | {seconds:.0f} |",
                flush=True,
            )


def bench_auto_scale_spark(settings: Settings) -> None:
    bench_auto_scale(settings, "spark")
