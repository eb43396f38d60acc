"""Which of a bag's topics are the camera, the radars and the LiDARs."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from semodepth.errors import InputError
from semodepth.io.bags import messages
from semodepth.io.columns import quantities

if TYPE_CHECKING:
    from semodepth.io.bags.recording import Recording, Topic

_RADAR_NAMES = re.compile(r"radar|mmwave|ars_?\d|umrr|smartmicro", re.IGNORECASE)
_LIDAR_NAMES = re.compile(r"lidar|velo|ouster|livox|hesai|pandar|luminar|os\d?_cloud", re.IGNORECASE)
_DEPTH_NAMES = re.compile(r"/depth(_registered)?(/|$)|_depth_to_|compressedDepth|disparity")
_LIDAR_FIELDS = {"ring", "reflectivity", "line", "laser_id"}
_FEWEST_LIDAR_POINTS = 20_000
_CLOUDS = (messages.POINT_CLOUD, messages.RADAR_SCAN)


@dataclass(frozen=True)
class Topics:
    image: Topic
    info: Topic | None
    radars: list[Topic]
    lidars: list[Topic]
    lidar_doubt: str  # why `lidars` cannot be trusted, which matters only when they are needed


def choose_topics(recording: Recording, wanted: Sequence[str]) -> Topics:
    """Take the wanted topics (`/name`, `radar=/name` or `lidar=/name`), and find the rest where there is one choice."""
    by_name = {topic.name: topic for topic in recording.topics}
    named: dict[str, list[Topic]] = {"image": [], "info": [], "radar": [], "lidar": [], "cloud": []}
    for word in wanted:
        role, _, name = word.rpartition("=")
        if not (topic := by_name.get("/" + name.strip("/"))):
            raise InputError(f"there is no readable topic {name}. {_contents(recording)}")
        if topic.channel.kind not in _CLOUDS or role not in ("radar", "lidar"):
            role = _role(recording, topic)
        named["radar" if role == "cloud" else "image" if role == "depth" else role].append(topic)
    found: dict[str, list[Topic]] = {role: [] for role in (*named, "depth")}
    for topic in recording.topics:
        if not any(topic is chosen for topics in named.values() for chosen in topics):
            found[_role(recording, topic)].append(topic)

    images = named["image"] or found["image"]
    if not images:
        raise InputError(f"there is no Image or CompressedImage topic. {_contents(recording)}")
    if len(images) > 1:
        raise InputError(_several("image", images, "one", images[0].name))
    infos = named["info"] or _infos_of(images[0], found["info"])
    if len(infos) > 1:
        raise InputError(_several("CameraInfo", infos, "one", infos[0].name))
    radars = named["radar"] or found["radar"] or found["cloud"]
    if not named["radar"] and len(radars) > 1 and (radars is found["cloud"] or _share_a_frame(radars)):
        raise InputError(_several("possible radar", radars, "one or more", f"radar={radars[0].name}"))
    lidars, unknown = named["lidar"] or found["lidar"], [] if radars is found["cloud"] else found["cloud"]
    doubtful = [] if named["lidar"] else lidars if _share_a_frame(lidars) else [] if lidars else unknown
    doubt = _several("possible LiDAR", doubtful, "one or more", f"lidar={doubtful[0].name}") if doubtful else ""
    return Topics(images[0], infos[0] if infos else None, radars, lidars, doubt)


def first_messages(recording: Recording, topic: Topic) -> Iterator[Any]:
    """The readable ones among a topic's first few messages."""
    for index in range(min(len(topic.stamps_ns), 5)):
        with suppress(InputError):
            yield recording.read(topic, index)


def _role(recording: Recording, topic: Topic) -> str:
    if topic.channel.kind in messages.IMAGES:
        return "depth" if _DEPTH_NAMES.search(topic.name) else "image"
    if topic.channel.kind != messages.POINT_CLOUD:
        return "radar" if topic.channel.kind == messages.RADAR_SCAN else "info"
    for text in (topic.name, topic.frame):
        radar, lidar = _RADAR_NAMES.search(text), _LIDAR_NAMES.search(text)
        if radar or lidar:
            return "radar" if radar else "lidar"
    for message in first_messages(recording, topic):
        names = {field.name.lower() for field in message.fields}
        if names & _LIDAR_FIELDS:
            return "lidar"
        if "rcs" in names or quantities(names) & {"doppler", "speed", "vx"}:
            return "radar"
        if message.width * message.height >= _FEWEST_LIDAR_POINTS and message.height <= 128 and "rgb" not in names:
            return "lidar"
        if "rgb" in names:
            return "depth"
    return "cloud"


def _infos_of(image: Topic, infos: list[Topic]) -> list[Topic]:
    """The image's own CameraInfo is in its namespace, or else names its frame."""

    def shared_names(info: Topic) -> int:
        namespace = info.name.rpartition("/")[0] + "/"
        return len(namespace) if image.name.startswith(namespace) else 0

    scores = [(shared_names(info), info.frame == image.frame) for info in infos]
    return [info for info, score in zip(infos, scores, strict=True) if score == max(scores) and any(score)]


def _share_a_frame(topics: list[Topic]) -> bool:
    """Then they may be one sensor twice, such as its detections and its objects."""
    return len({topic.frame for topic in topics}) < len(topics)


def _several(kind: str, topics: list[Topic], how_many: str, example: str) -> str:
    listed = "".join(f"\n  {topic.name} ({len(topic.stamps_ns)} messages in frame {topic.frame!r})" for topic in topics)
    return f"these are the {kind} topics:{listed}\nChoose {how_many}, as in: --topics {example}"


def _contents(recording: Recording) -> str:
    kinds = {**recording.unread, **{topic.name: topic.channel.kind for topic in recording.topics}}
    listed = "".join(f"\n  {name} ({kind})" for name, kind in sorted(kinds.items())[:60])
    return "\n".join([f"The bag holds:{listed}" if kinds else "The bag holds no readable messages.", *recording.damage])
