"""Label propagation: its speed, its rounds, and 2 million rows with 20 labels."""

import multiprocessing
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

import fewlabel
from benchmarks.harness import Settings, fashion, report, spark_session, table, timed

WIDTH = 64
ROWS_A_FILE = 100_000
SPREADS = {2: 3, 3: 3, 8: 1}
"""Of the blobs' centres, by latent dimensions: such that blobs of unit noise overlap."""


def fashion_draws(settings: Settings) -> tuple[np.ndarray, np.ndarray, list[np.ndarray]]:
    """Features, classes, and for each of the four draws, which rows keep their label."""
    features, truth = fashion(settings)
    draws = pq.read_table(settings.data / "draws.parquet", filters=[("dataset", "=", "fashion")])["labelled_ids"]
    return features, truth, [np.isin(np.arange(len(truth)), ids) for ids in draws.to_pylist()]


def propagate(rows, **options):
    return fewlabel.label(rows, label="label", method="propagation", **options)


def predicted(result) -> np.ndarray:
    """By id, with -1 for no prediction."""
    rows = result.rows if isinstance(result.rows, pa.Table) else result.rows.to_table(["id", "prediction"])
    return rows.sort_by("id")["prediction"].fill_null(-1).to_numpy()


def bench_propagation(settings: Settings) -> None:
    from sklearn.semi_supervised import LabelSpreading

    features, truth, draws = fashion_draws(settings)
    tables = [table(features, label=pa.array(truth, mask=~known)) for known in draws]
    ours = timed(lambda: propagate(tables[0]), settings.repeats)
    right = [np.mean((predicted(propagate(rows)) == truth)[~known]) for rows, known in zip(tables, draws, strict=True)]
    spreading = LabelSpreading(kernel="knn", n_neighbors=10, alpha=0.99, n_jobs=-1)
    target = np.where(draws[0], truth, -1)
    peer = timed(
        lambda: spreading.fit(features, target).transduction_,
        settings.repeats,
        warm_up=lambda: spreading.fit(features[:5000], truth[:5000]),
    )
    peer_right = np.mean((peer.result == truth)[~draws[0]])
    quality = f"{np.mean(right):.1%} right over four draws; on the first, {right[0]:.1%} against {peer_right:.1%}"
    report("`label --method propagation`, fashion, in process", ours, "scikit-learn `LabelSpreading`", peer, quality)


def bench_propagation_rounds(settings: Settings) -> None:
    features, truth, draws = fashion_draws(settings)
    rows = table(features, label=pa.array(truth, mask=~draws[0]))
    in_one_task = predicted(propagate(rows, solver="direct", tol=1e-6))
    for solver in "cg", "iterate":
        result = propagate(rows, solver=solver, partitions=8)
        jobs = [job["name"] for job in result.report["jobs"]]
        print(
            f"fashion over {result.report['graph_blocks']} blocks, --solver {solver}: {jobs.count('propagate')} rounds"
            f" and {jobs.count('reach far nodes')} to reach far nodes, converged: {result.report['converged']};"
            f" {np.sum(predicted(result) != in_one_task)} of {len(truth):,} predictions differ from one task's"
        )


def bench_propagation_chain(settings: Settings) -> None:
    """Whether rounds on Spark slow down as they add up."""
    spark_session()
    nodes = pa.table({"id": np.arange(2000), "label": [0, *[None] * 1998, 1]})
    edges = pa.table({"src": np.arange(1999), "dst": np.arange(1, 2000)})
    result = propagate(nodes, edges=edges, solver="iterate", max_iter=300, tol=0, engine="spark")
    seconds = [job["seconds"] for job in result.report["jobs"] if job["name"] == "propagate"]
    print(
        f"a chain of 2,000 nodes on Spark, median seconds a round: {np.median(seconds[5:15]):.2f} around the tenth,"
        f" {np.median(seconds[-10:]):.2f} in the last ten of {len(seconds)}"
    )


def write_latent_blobs(folder: Path, rows: int, latent: int) -> tuple[np.ndarray, np.ndarray]:
    """Ten blobs in few dimensions, turned into 64. The first rows are the same for any count, and 20 have a label."""
    shape = np.random.default_rng(latent)
    centres = SPREADS[latent] * shape.standard_normal((10, latent))
    axes = np.linalg.qr(shape.standard_normal((WIDTH, latent)))[0]
    truth = np.arange(rows) % 10
    known = np.arange(rows) < 20
    folder.mkdir()
    for start in range(0, rows, ROWS_A_FILE):
        part = slice(start, start + ROWS_A_FILE)
        points = centres[truth[part]] + np.random.default_rng([latent, start]).standard_normal(
            (len(truth[part]), latent)
        )
        rows_of_file = table((points @ axes.T).astype(np.float32), label=pa.array(truth[part], mask=~known[part]))
        pq.write_table(rows_of_file, folder / f"{start:09}.parquet", use_dictionary=False, compression="none")
    return truth, known


def _label_files(folder: Path, engine: str) -> tuple[dict, int]:
    """The report, and this process's peak memory in MB, which on Spark is the driver's."""
    result = propagate(folder / "rows", keep="label", out=folder / engine, engine=engine)
    status = Path("/proc/self/status").read_text()
    return result.report, int(status.split("VmHWM:")[1].split()[0]) // 1024


def label_latent_blobs(rows: int, latent: int, engine: str) -> None:
    with tempfile.TemporaryDirectory() as name, ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh:
        folder = Path(name)
        truth, known = write_latent_blobs(folder / "rows", rows, latent)
        started = time.perf_counter()
        facts, peak = fresh.submit(_label_files, folder, engine).result()
        seconds = time.perf_counter() - started
        found = pq.read_table(folder / engine / "rows").sort_by("id")["prediction"].fill_null(-1).to_numpy()
    shuffled = sum(job["shuffled_bytes"] for job in facts["jobs"]) / (4 * WIDTH * rows)
    print(
        f"| {latent} | {rows:,} | {engine} | {np.mean((found == truth)[~known]):.1%} | {np.sum(found < 0)} |"
        f" {facts['search']}, {facts['solver']} | {len(facts['jobs'])} | {shuffled:.1f}x | {peak} | {seconds:.0f} |",
        flush=True,
    )


def _at_scale(engine: str) -> None:
    print("| latent | rows | engine | right | null | search, solver | jobs | shuffled | peak MB | seconds |")
    for latent in SPREADS:
        for rows in 20_000, 200_000, 2_000_000:
            label_latent_blobs(rows, latent, engine)


def bench_propagation_scale(settings: Settings) -> None:
    _at_scale("local")


def bench_propagation_scale_spark(settings: Settings) -> None:
    _at_scale("spark")
