"""How far a model can be trusted: its confidence, turned cameras, plain obstacles, exact points, RMS and edges.

python benchmarks/trust.py DATA... [--weights W] [--every N] [--tests confidence,sideways,...]

DATA needs LiDAR. The test `edges` needs complete depth maps: give it a folder from `semodepth simulate`.
"""

import argparse
from dataclasses import replace

import numpy as np
import torch

import semodepth
from semodepth.datasets import open_dataset
from semodepth.geometry import Returns
from semodepth.geometry.upright import IMAGE_UP, quarter_turned
from semodepth.inference import from_network
from semodepth.nn import RadarModulatedMamba
from semodepth.weights import load_network

CAP_M = 80
EXACT_POINTS = 500
EDGE_RATIOS = np.linspace(1.05, 1.25, 10)


def at(values, points):
    return values[points[:, 1].astype(int), points[:, 0].astype(int)]


def mae(depth, truth):
    truth = truth[truth[:, 2] < CAP_M]
    return np.abs(at(depth, truth) - truth[:, 2]).mean()


def confidence(model, sample, rng):
    prediction, truth = model.predict(sample.frame), sample.truth[sample.truth[:, 2] < CAP_M]
    truth = truth[~at(prediction.sky, truth)]
    expected = at(prediction.expected_error_m, truth)
    return {"error, m": mae(prediction.depth, truth), "expected error, m": expected.mean()}


def noise(model, sample, rng):
    image = rng.integers(256, size=sample.frame.image.shape, dtype=np.uint8)
    return {"confidence on noise": model.predict(replace(sample.frame, image=image)).confidence.mean()}


def sideways(model, sample, rng):
    frame = sample.frame
    camera, points, up = quarter_turned(frame.camera, frame.returns.points, IMAGE_UP if frame.up is None else frame.up)
    turned = replace(frame, image=np.rot90(frame.image), returns=frame.returns.moved_to(points), camera=camera, up=up)
    return {"MAE on its side, m": mae(np.rot90(model.predict(turned).depth, -1), sample.truth)}


def panels(model, sample, rng):
    """A black or white board, 2 m square, 4 to 9 m ahead, with five returns in a row 1 m under the camera."""
    frame, metres = sample.frame, rng.uniform(4, 9)
    camera, middle = frame.camera, rng.uniform(-0.15, 0.15) * metres
    corners = camera.project(np.array([[middle - 1, -0.7, metres], [middle + 1, 1.3, metres]]))
    (left, top), (right, bottom) = corners.clip(0, (camera.width, camera.height)).astype(int)
    image = frame.image.copy()
    image[top:bottom, left:right] = rng.choice([0, 255])
    height = min(1, 0.9 * metres * (camera.height - camera.cy) / camera.fy)
    on_it = np.column_stack([middle + rng.uniform(-0.9, 0.9, 5), np.full(5, height), rng.normal(metres, 0.1, 5)])
    added = Returns.from_projected(camera.to_image(on_it), has_elevation=frame.returns.has_elevation.any())
    returns = Returns.merged([frame.returns, added])  # the recorded ones stay, as if seen through it
    depth = model.predict(replace(frame, image=image, returns=returns)).depth
    return {"share of a panel over 50% too far": (depth[top:bottom, left:right] > 1.5 * metres).mean()}


def exact(model, sample, rng):
    given, rest = np.split(rng.permutation(sample.truth), [EXACT_POINTS])
    returns = Returns.from_projected(given, has_elevation=True, accuracy=(0.02, 0.02, 0.02))
    depths = (model.predict(replace(sample.frame, returns=each)).depth for each in (returns, returns[:0]))
    return dict(zip(("MAE with exact points, m", "MAE with none, m"), (mae(d, rest) for d in depths), strict=True))


def rms(model, sample, rng):
    return {"MAE with RMS off, m": mae(model.predict(sample.frame).depth, sample.truth)}


def edges(model, sample, rng):
    """Depth Pro's boundary F1: neighbouring pixels whose ratio passes a threshold, in each of four directions."""

    def ratios(depth):
        depth = np.minimum(depth, model.config.max_depth)
        across, down = depth[:, 1:] / depth[:, :-1], depth[1:] / depth[:-1]
        return across, 1 / across, down, 1 / down

    pairs, scores = list(zip(ratios(model.predict(sample.frame).depth), ratios(sample.dense), strict=True)), []
    for limit in EDGE_RATIOS:
        counts = np.array([[((a > limit) & (b > limit)).sum(), (a > limit).sum(), (b > limit).sum()] for a, b in pairs])
        precision, recall = (counts[:, :1] / counts[:, 1:].clip(1)).mean(0)
        scores.append(2 * precision * recall / max(precision + recall, 1e-9))
    return {"boundary F1": np.average(scores, weights=EDGE_RATIOS)}


@torch.no_grad()
def without_rms(weights):
    network = load_network(weights)
    for block in network.modules():
        if isinstance(block, RadarModulatedMamba):
            block.horizon.weight.zero_(), block.readout.weight.zero_()
    return from_network(network)


TESTS = {test.__name__: test for test in (confidence, noise, sideways, panels, exact, rms, edges)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", nargs="+")
    parser.add_argument("--weights")
    parser.add_argument("--every", type=int, default=1)
    parser.add_argument("--tests", type=lambda text: text.split(","), default=list(TESTS)[:-1])
    options = parser.parse_args()
    whole = semodepth.load(options.weights)
    for path in options.data:
        dataset = open_dataset(path)
        samples = [dataset.sample(index, truth=True, dense=True) for index in range(0, len(dataset), options.every)]
        print(f"{path}, {len(samples)} frames")
        for name in options.tests:
            model = without_rms(options.weights) if name == "rms" else whole
            results = [TESTS[name](model, sample, np.random.default_rng(seed)) for seed, sample in enumerate(samples)]
            for figure in results[0]:
                print(f"  {figure}: {np.mean([result[figure] for result in results]):.3f}", flush=True)
