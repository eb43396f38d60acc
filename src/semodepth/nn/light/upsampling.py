"""Image-guided upsampling: each pixel takes its values from the nearby cells that look like it."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

REACH = 2  # cells, each way


class LikenessUpsampling(nn.Module):
    """(B, C, h, w) values at the resolution of (B, D, kh, kw) `looks`, in float32.

    A cell's log weight is its (B, 1, h, w) `cell_logit`, less the squared distances to it in looks and in place.
    """

    def forward(self, values: Tensor, looks: Tensor, cell_logit: Tensor) -> Tensor:
        factor = looks.shape[2] // values.shape[2]
        means = F.avg_pool2d(looks, factor)
        # |pixel|^2 is the same for all of a pixel's cells, so the softmax needs only 2 pixel.cell - |cell|^2.
        cells = torch.cat([2 * means, cell_logit - means.square().sum(1, keepdim=True), values], 1)
        offsets = torch.arange(-REACH, REACH + 1, device=looks.device)
        along = ((torch.arange(factor, device=looks.device) + 0.5) / factor - 0.5 - offsets[:, None]).square()
        apart = (along[:, None, :, None] + along[None, :, None, :]).reshape(-1, factor * factor)
        with torch.autocast(looks.device.type, enabled=False):
            return self.mix(cells.permute(0, 2, 3, 1), looks, 0.5 * apart)

    def mix(self, cells: Tensor, looks: Tensor, apart: Tensor) -> Tensor:
        """Attention from each cell's P pixels to the cells around, which hold (B, h, w, D + 1 + C) keys and values.

        The last of the keys is added to a logit, and (neighbours, P) `apart` is taken from it.
        """
        (batch, height, width, _), (count, factor) = cells.shape, (looks.shape[1], looks.shape[2] // cells.shape[1])
        pixels = looks.reshape(batch, count, height, factor, width, factor).permute(0, 2, 4, 1, 3, 5)
        keys, bias, values = _neighbourhoods(cells).split([count, 1, cells.shape[3] - count - 1], 2)
        logits = torch.baddbmm(bias - apart, keys, pixels.reshape(-1, count, factor * factor))
        mixed = values.mT @ logits.softmax(1)  # faster than along a short last axis
        mixed = mixed.view(batch, height, width, -1, factor, factor).permute(0, 3, 1, 4, 2, 5)
        return mixed.reshape(batch, -1, *looks.shape[2:])


def _neighbourhoods(cells: Tensor) -> Tensor:
    """(B, h, w, C) to (B x h x w, neighbours, C). Cells at the border stand in for those beyond it."""
    batch, height, width, channels = cells.shape
    offsets = torch.arange(-REACH, REACH + 1, device=cells.device)
    rows, columns = ((torch.arange(n, device=cells.device)[:, None] + offsets).clamp(0, n - 1) for n in (height, width))
    index = (rows[:, None, :, None] * width + columns[None, :, None, :]).flatten()
    frames = torch.arange(batch, device=cells.device)[:, None] * (height * width)
    return cells.flatten(0, 2).index_select(0, (frames + index).flatten()).view(batch * height * width, -1, channels)


def steepened(log_depth: Tensor) -> Tensor:
    """A (B, 1, H, W) map with its ramps between a near and a far surface made steeper, so that fewer points fly.

    Where the pixels around span less than a tenth of the depth nothing changes, and an even slope stays as it is.
    """
    far, near = (sign * _largest_around(sign * log_depth) for sign in (1, -1))
    steep = torch.lerp((far + near) / 2, log_depth, 3.0).maximum(near).minimum(far)
    return torch.lerp(log_depth, steep, (10 * (far - near) - 1).clamp(0, 1))


def _largest_around(values: Tensor) -> Tensor:
    """Over 5 columns but only 3 rows, since the far road recedes fast up the image. Faster than `max_pool2d`."""
    values = F.pad(values, (2, 2, 1, 1), mode="replicate")
    for axis, step in ((2, 1), (2, 1), (3, 1), (3, 1), (3, 2)):
        length = values.shape[axis] - step
        values = torch.maximum(values.narrow(axis, 0, length), values.narrow(axis, step, length))
    return values
