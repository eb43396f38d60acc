"""Which of a bag's topics are the camera, the radars and the LiDARs."""

from __future__ import annotations

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import combinations
from typing import TYPE_CHECKING

from semodepth.datasets.sensors import sensor_kind
from semodepth.errors import InputError
from semodepth.io.bags import messages
from semodepth.io.columns import quantities
from semodepth.io.headers import words_of

if TYPE_CHECKING:
    from semodepth.io.bags.recording import Recording
    from semodepth.io.bags.topic import Topic

NO_RADAR = "radar=none"

_DEPTH_NAMES = re.compile(r"/depth(_registered)?(/|$)|_depth_to_|compressedDepth|disparity")
_LIDAR_FIELDS = {"ring", "reflectivity", "line", "laser_id"}
_FEWEST_LIDAR_POINTS = 20_000
# Words for what a driver makes of a sensor's data, as against which sensor it is.
_PRODUCTS = re.compile(
    r"(point|cloud|pointcloud|detection|object|obj|target|track|cluster|scan|return|marker|packet|output|list|array)s?2?"
    r"|pcl2?|pc2?|pcd|trk|tracked|raw|filtered|enhanced|static|dynamic|moving|transformed|amplitude|doppler|data|viz"
)
_MIXTURES = {"merged", "concatenated", "concat", "fused", "combined", "accumulated", "all"}
_SHARED_FRAMES = re.compile(r"(.*/)?(base_link|base_footprint|odom|map|world|vehicle|ego.*)")
_PLACES = re.compile(r"front|rear|back|left|right|corner|side|cent(er|re)|top|[fr][lrc]|\d+|radar\d+")
_HOUSEKEEPING = re.compile(
    r"status|state|diagnos|config|param|info|version|trigger|temperature|health|heartbeat|command|/log$|\bimu|odom|twist|"
    r"pose|path|veloc|speed|yaw|std_msgs/(bool|string|header|empty|u?int\d+$|float\d+$)|tf2?_msgs",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Topics:
    image: Topic
    info: Topic | None
    radars: list[Topic]
    lidars: list[Topic]
    lidar_doubt: str  # why `lidars` cannot be trusted, which matters only when they are needed
    unread_radars: list[str]  # descriptions of topics that seem to hold the data of a radar that is not among `radars`
    unused: list[str]  # of the other topics that hold points or are about a radar


def choose_topics(recording: Recording, wanted: Sequence[str]) -> Topics:
    """Take the wanted topics (`/name`, `radar=/name` or `lidar=/name`), and find the rest where there is one choice."""
    by_name = {topic.name: topic for topic in recording.topics}
    named: dict[str, list[Topic]] = {"image": [], "info": [], "radar": [], "lidar": [], "cloud": []}
    chosen = set()
    for word in wanted:
        role, _, name = word.rpartition("=")
        if word == NO_RADAR or (name := "/" + name.strip("/")) in recording.odometry or name in chosen:
            continue
        if not (topic := by_name.get(name)):
            raise InputError(f"there is no readable topic {name}. {_contents(recording)}")
        if topic.kind not in messages.CLOUDS or role not in ("radar", "lidar"):
            role = _role(recording, topic)
        named["radar" if role == "cloud" else "image" if role == "depth" else role].append(topic)
        chosen.add(name)
    found: dict[str, list[Topic]] = {role: [] for role in (*named, "depth")}
    for topic in recording.topics:
        if topic.name not in chosen:
            found[_role(recording, topic)].append(topic)

    images = named["image"] or found["image"]
    if not images:
        raise InputError(f"there is no Image or CompressedImage topic. {_contents(recording)}")
    if len(images) > 1:
        raise InputError(_several("image", images, "one", images[0].name))
    infos = named["info"] or _infos_of(images[0], found["info"])
    if len(infos) > 1:
        raise InputError(_several("CameraInfo", infos, "one", infos[0].name))

    is_chosen = bool(named["radar"]) or NO_RADAR in wanted
    others = _radar_like(recording, [topic for topic in found["image"] if topic is not images[0]])
    radars = named["radar"] if is_chosen else _find_radars(found, any(others.values()))
    lidars = named["lidar"] or found["lidar"]
    unknown = [topic for topic in found["cloud"] if topic.name not in {radar.name for radar in radars}]
    doubtful = [] if named["lidar"] else lidars if _may_repeat(lidars) else [] if lidars else unknown
    doubt = _several("possible LiDAR", doubtful, "one or more", f"lidar={doubtful[0].name}") if doubtful else ""

    unread = [
        description
        for description, holds_data in others.items()
        if holds_data and not is_chosen and not any(_is_of(description.split()[0], radar.name) for radar in radars)
    ]
    used = {topic.name for topic in radars + lidars}
    unused = [topic.name for topic in recording.topics if topic.kind in messages.CLOUDS and topic.name not in used]
    unused += [description for description in others if description not in unread]
    return Topics(images[0], infos[0] if infos else None, radars, lidars, doubt, unread, unused)


def _find_radars(found: dict[str, list[Topic]], has_unread: bool) -> list[Topic]:
    """Every radar, each once. A radar's tracks are taken only where its detections were not recorded."""
    detections = [topic for topic in found["radar"] if topic.kind != messages.RADAR_TRACKS]
    radars = [
        topic
        for topic in found["radar"]
        if topic.kind != messages.RADAR_TRACKS or not any(_may_repeat([topic, other]) for other in detections)
    ]
    unnamed = [] if radars else found["cloud"]
    if _may_repeat(radars) or len(unnamed) + has_unread > 1:
        radars = radars or unnamed
        raise InputError(_several("possible radar", radars, "each radar once", f"radar={radars[0].name}"))
    return radars or unnamed


def _role(recording: Recording, topic: Topic) -> str:
    if topic.kind in messages.IMAGES:
        return "depth" if _DEPTH_NAMES.search(topic.name) else "image"
    if topic.kind == messages.CAMERA_INFO:
        return "info"
    if (
        kind := "radar"
        if topic.kind.startswith("radar_msgs")
        else sensor_kind(topic.name) or sensor_kind(topic.frames[0])
    ):
        return kind
    for message in recording.survey(topic):
        with suppress(InputError):
            fields = messages.fields_of_message(message)
            names, count = {name.lower() for name in fields}, max(map(len, fields.values()), default=0)
            if names & _LIDAR_FIELDS:
                return "lidar"
            if "rcs" in names or quantities(fields) & {"doppler", "doppler_comp", "speed", "vx"}:
                return "radar"
            if names & {"rgb", "rgba"}:
                return "depth"
            if count:
                return "lidar" if count >= _FEWEST_LIDAR_POINTS and getattr(message, "height", 1) <= 128 else "cloud"
    return "cloud"


def _infos_of(image: Topic, infos: list[Topic]) -> list[Topic]:
    """The image's own CameraInfo is in its namespace, or else names its frame."""

    def shared_names(info: Topic) -> int:
        namespace = info.name.rpartition("/")[0] + "/"
        return len(namespace) if image.name.startswith(namespace) else 0

    scores = [(shared_names(info), image.frames[0] in info.frames) for info in infos]
    return [info for info, score in zip(infos, scores, strict=True) if score == max(scores) and any(score)]


def _radar_like(recording: Recording, images: list[Topic]) -> dict[str, bool]:
    """Descriptions of the topics that are about a radar but give no points, and whether each may hold its data."""
    topics = {**recording.others, **{topic.name: (topic.kind, len(topic)) for topic in images}}
    return {
        f"{name} ({kind}, {count:,} messages)": kind in messages.CLOUDS
        or not (_HOUSEKEEPING.search(kind) or _HOUSEKEEPING.search(name.rpartition("/")[2]))
        for name, (kind, count) in sorted(topics.items())
        if "radar" in (sensor_kind(name), sensor_kind(kind))
    }


def _sensor_words(name: str) -> set[str]:
    return {word for word in words_of(name) if not _PRODUCTS.fullmatch(word)}


def _is_of(name: str, radar: str) -> bool:
    """Whether a topic is another view of the radar on this one."""
    words, own = _sensor_words(name), _sensor_words(radar)
    return bool(words & own) and not any(map(_PLACES.fullmatch, words - own))


def _may_repeat(topics: list[Topic]) -> bool:
    """Whether two topics may hold one sensor's points, such as its detections and its objects, or a merged cloud."""
    return any(
        set(one.frames) & set(other.frames)
        or _sensor_words(one.name) == _sensor_words(other.name)
        or _MIXTURES & (_sensor_words(one.name) ^ _sensor_words(other.name))
        or any(map(_SHARED_FRAMES.fullmatch, one.frames + other.frames))
        for one, other in combinations(topics, 2)
    )


def _several(kind: str, topics: list[Topic], how_many: str, example: str) -> str:
    listed = "".join(f"\n  {topic.name} ({len(topic)} messages in frame {topic.frames[0]!r})" for topic in topics)
    return f"these are the {kind} topics:{listed}\nChoose {how_many}, as in: --topics {example}"


def _contents(recording: Recording) -> str:
    kinds = {name: kind for name, (kind, count) in recording.others.items() if count}
    kinds |= {topic.name: topic.kind for topic in recording.topics}
    listed = "".join(f"\n  {name} ({kind})" for name, kind in sorted(kinds.items())[:60])
    return "\n".join([f"The bag holds:{listed}" if kinds else "The bag holds no readable messages.", *recording.damage])
