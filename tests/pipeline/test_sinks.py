from dataclasses import replace

import av
import numpy as np
from rigs import CAMERA, picture
from rosbags.highlevel import AnyReader

from semodepth import Frame, Prediction
from semodepth.pipeline.sinks import Contents, open_sink


def write(path, moments, mask=None):
    depth = np.full((64, 96), 10, np.float32)
    depth[:20] = 120
    frame = Frame.from_arrays(picture(0), camera=CAMERA, mask=mask)
    with open_sink(path.suffix[1:], path, Contents(several_cameras=True)) as add:
        for camera, seconds in moments:
            add(replace(frame, frame_id=camera, time_ns=round(seconds * 1e9)), Prediction(depth, None, 120))
    return path


def test_a_video_is_h264_keeps_time_through_a_lost_frame_and_labels_cameras(tmp_path):
    moments = [("left", 7), ("left", 7.5), ("left", 8.5), ("left", 9), ("the right", 7), ("the right", 7.5)]
    with av.open(write(tmp_path / "a.mp4", moments)) as video:
        frames = list(video.decode(video=0))
        assert (video.streams.video[0].codec_context.name, frames[0].format.name, video.duration) == (
            "h264",
            "yuv420p",
            3.5e6,
        )
    assert [frame.time for frame in frames] == [0, 0.5, 1.5, 2, 2.5, 3]
    captions = np.array([frame.to_ndarray(format="gray")[:22] for frame in frames], int)
    assert np.abs(captions[3] - captions[0]).max() < 60 < np.abs(captions[4] - captions[0]).max()
    content = (tmp_path / "a.mp4").read_bytes()
    assert content.index(b"moov") < content.index(b"mdat")  # so that it plays while it downloads


def test_a_bag_has_infinite_sky_no_bonnet_and_topics_for_each_camera(tmp_path):
    path = write(tmp_path / "a.mcap", [("left", 1), ("2/right", 1)], mask=np.indices((64, 96))[0] >= 60)
    with AnyReader([path]) as reader:
        last = {source.topic: reader.deserialize(data, source.msgtype) for source, _, data in reader.messages()}
    assert last["/semodepth/_2_right/depth"].header.frame_id == "2/right"
    depth = last["/semodepth/left/depth"].data.view("<f4").reshape(64, 96)
    assert np.isposinf(depth[:20]).all() and (depth[20:60] == 10).all() and np.isnan(depth[60:]).all()
