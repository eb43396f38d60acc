"""A small rig with known answers, written as a folder or, by `rosbags`' own writers, as a bag."""

from contextlib import contextmanager

import numpy as np
from rosbags import rosbag1, rosbag2
from scipy.spatial.transform import Rotation

from semodepth.geometry import Calibration, Camera, Cloud, invert
from semodepth.geometry.mistakes import OPTICAL_FROM_BODY
from semodepth.io.bags.messages import typestore
from semodepth.io.calibration import write_calibration
from semodepth.io.clouds import write_cloud
from semodepth.io.images import write_image
from semodepth.io.intrinsics import ros_distortion

CAMERA = Camera(96, 64, 80.0, 80.0, 47.5, 31.5)
START_NS, PERIOD_NS = 1_700_000_000 * 10**9, 250_000_000


def mounted(x=0.0, y=0.0, z=0.0, yaw=0.0):
    pose = np.eye(4)
    pose[:3, :3], pose[:3, 3] = Rotation.from_euler("z", yaw, degrees=True).as_matrix(), (x, y, z)
    return pose


BASE_FROM_CAMERA = mounted(1.5, 0, 1.5) @ invert(OPTICAL_FROM_BODY)
BASE_FROM = {"radar": mounted(3.4, 0, 0.5, yaw=2), "lidar": mounted(1, 0, 1.8)}
CALIBRATION = Calibration(CAMERA, {name: invert(BASE_FROM_CAMERA) @ pose for name, pose in BASE_FROM.items()})


def picture(seed, camera=CAMERA):
    return np.random.default_rng(seed).integers(0, 256, (camera.height, camera.width, 3), np.uint8)


def scan(seed, count=40):
    """Returns that the camera sees, in a sensor's frame."""
    rng = np.random.default_rng(seed)
    x = rng.uniform(8, 60, count)
    xyz = np.column_stack([x, x * rng.uniform(-0.45, 0.45, count), rng.uniform(-0.5, 1.5, count)])
    return Cloud(*(values.astype(np.float32) for values in (xyz, rng.uniform(-5, 30, count), rng.normal(size=count))))


def write_folder(folder, frames=3, calibration=CALIBRATION):
    write_calibration(folder / "calib.yaml", calibration)
    for index in range(frames):
        write_image(folder / "image" / f"{index}.png", picture(index))
        write_cloud(folder / "radar" / f"{index}.pcd", scan(index))
        write_cloud(folder / "lidar" / f"{index}.pcd", Cloud(scan(100 + index, 300).xyz))
    return folder


class Messages:
    """Builds ROS 1 or ROS 2 messages."""

    def __init__(self, ros1=False):
        self.ros1, self.store = ros1, typestore(ros1=ros1)

    def make(self, kind, *values):
        return self.store.types[kind.replace("/", "/msg/")](*values)

    def header(self, time_ns, frame):
        return self.make(
            "std_msgs/Header", *[0] * self.ros1, self.make("builtin_interfaces/Time", *divmod(time_ns, 10**9)), frame
        )

    def image(self, time_ns, pixels, frame="camera_optical", encoding="rgb8", padding=0, height=None):
        rows = np.pad(np.ascontiguousarray(pixels).reshape(len(pixels), -1).view(np.uint8), ((0, 0), (0, padding)))
        size, big = (height or len(pixels), pixels.shape[1]), pixels.dtype.byteorder == ">"
        return self.make(
            "sensor_msgs/Image", self.header(time_ns, frame), *size, encoding, big, rows.shape[1], rows.ravel()
        )

    def compressed(self, time_ns, content, frame="camera_optical", kind="rgb8; jpeg compressed bgr8"):
        return self.make(
            "sensor_msgs/CompressedImage", self.header(time_ns, frame), kind, np.frombuffer(content, np.uint8)
        )

    def info(
        self,
        time_ns,
        camera=CAMERA,
        frame="camera_optical",
        rectified=None,
        binning=0,
        roi=(0,) * 4,
        turn=None,
        shift=0,
    ):
        projection = (rectified or camera).matrix @ mounted(x=shift)[:3]
        matrices = camera.matrix.ravel(), (np.eye(3) if turn is None else turn[:3, :3]).ravel(), projection.ravel()
        window = self.make("sensor_msgs/RegionOfInterest", *roi, False)
        start = self.header(time_ns, frame), camera.height, camera.width
        return self.make("sensor_msgs/CameraInfo", *start, *ros_distortion(camera), *matrices, binning, binning, window)

    def cloud(self, time_ns, cloud, frame):
        columns = {**dict(zip("xyz", cloud.xyz.T, strict=True)), "RCS": cloud.rcs, "doppler": cloud.doppler}
        return self.table(time_ns, {name: values for name, values in columns.items() if values is not None}, frame)

    def table(self, time_ns, columns, frame):
        fields = [self.make("sensor_msgs/PointField", name, 4 * i, 7, 1) for i, name in enumerate(columns)]
        data = np.pad(np.stack(list(columns.values()), axis=1), ((0, 0), (0, 1))).astype("<f4").view(np.uint8)
        layout = 1, len(data), fields, False, data.shape[1], data.size
        return self.make("sensor_msgs/PointCloud2", self.header(time_ns, frame), *layout, data.ravel(), True)

    def radar_scan(self, time_ns, cloud, frame):
        x, y, z = cloud.xyz.T.astype(float)
        polar = np.linalg.norm(cloud.xyz, axis=1), np.arctan2(y, x), np.arctan2(z, np.hypot(x, y))
        returns = [
            self.make("radar_msgs/RadarReturn", *row) for row in zip(*polar, cloud.doppler, cloud.rcs, strict=True)
        ]
        return self.make("radar_msgs/RadarScan", self.header(time_ns, frame), returns)

    def old_cloud(self, time_ns, cloud, frame):
        points = [self.make("geometry_msgs/Point32", *point) for point in cloud.xyz]
        channels = [
            self.make("sensor_msgs/ChannelFloat32", *it) for it in (("Doppler", cloud.doppler), ("Power", cloud.rcs))
        ]
        return self.make("sensor_msgs/PointCloud", self.header(time_ns, frame), points, channels)

    def radar_tracks(self, time_ns, cloud, frame):
        tracks = []
        for point, speed in zip(cloud.xyz.astype(float), cloud.doppler, strict=True):
            vectors = [self.make("geometry_msgs/Vector3", *point * speed / np.linalg.norm(point))] * 3
            start = np.zeros(16, np.uint8), self.make("geometry_msgs/Point", *point)
            tracks.append(self.make("radar_msgs/RadarTrack", *start, *vectors, 0, *np.zeros((4, 6), np.float32)))
        return self.make("radar_msgs/RadarTracks", self.header(time_ns, frame), tracks)

    def tf(self, time_ns, parent, child, parent_from_child):
        shift = self.make("geometry_msgs/Vector3", *parent_from_child[:3, 3])
        turn = self.make("geometry_msgs/Quaternion", *Rotation.from_matrix(parent_from_child[:3, :3]).as_quat())
        pose = self.make("geometry_msgs/Transform", shift, turn)
        return self.make(
            "tf2_msgs/TFMessage",
            [self.make("geometry_msgs/TransformStamped", self.header(time_ns, parent), child, pose)],
        )

    def odometry(self, time_ns, parent, child, parent_from_child):
        turn = self.tf(0, "", "", parent_from_child).transforms[0].transform.rotation
        pose = self.make("geometry_msgs/Pose", self.make("geometry_msgs/Point", *parent_from_child[:3, 3]), turn)
        twist = self.make("geometry_msgs/Twist", *[self.make("geometry_msgs/Vector3", 0, 0, 0)] * 2)
        parts = (("geometry_msgs/PoseWithCovariance", pose), ("geometry_msgs/TwistWithCovariance", twist))
        header = self.header(time_ns, parent)
        return self.make("nav_msgs/Odometry", header, child, *(self.make(*part, np.zeros(36)) for part in parts))


class BagWriter(Messages):
    def __init__(self, writer):
        super().__init__(isinstance(writer, rosbag1.Writer))
        self.writer, self.connections = writer, {}

    def write(self, topic, message, logged_ns=None, spoil=lambda data: data):
        kind = message.__msgtype__
        if topic not in self.connections:
            self.connections[topic] = self.writer.add_connection(topic, kind, typestore=self.store)
        stamp = (message.transforms[0] if hasattr(message, "transforms") else message).header.stamp
        data = (self.store.serialize_ros1 if self.ros1 else self.store.serialize_cdr)(message, kind)
        self.writer.write(self.connections[topic], logged_ns or stamp.sec * 10**9 + stamp.nanosec, spoil(bytes(data)))

    def static_frames(self):
        """A message for each, one of them with ROS 1's leading slash."""
        self.write("/tf_static", self.tf(0, "/base_link", "camera_optical", BASE_FROM_CAMERA), START_NS)
        for name, pose in BASE_FROM.items():
            self.write("/tf_static", self.tf(0, "base_link", name, pose), START_NS)

    def pictures(self, count=3, period_ns=PERIOD_NS):
        """Only the camera's messages and the static frames. Gives the images' times."""
        self.static_frames()
        times = [START_NS + index * period_ns for index in range(count)]
        for index, time_ns in enumerate(times):
            self.write("/camera/camera_info", self.info(time_ns))
            self.write("/camera/image_raw", self.image(time_ns, picture(index)))
        return times

    def moment(self, index, spoil_topic=None, spoil=None):
        """The frame that `write_folder` writes under this index."""
        time_ns = START_NS + index * PERIOD_NS
        for topic, message in {
            "/camera/camera_info": self.info(time_ns),
            "/radar/points": self.cloud(time_ns - 20_000_000, scan(index), "radar"),
            "/lidar/points": self.cloud(time_ns + 10_000_000, Cloud(scan(100 + index, 300).xyz), "lidar"),
            "/camera/image_raw": self.image(time_ns, picture(index)),
        }.items():
            self.write(topic, message, **({"spoil": spoil} if topic == spoil_topic else {}))


KINDS = ("bag", "bag-bz2", "bag-lz4", "mcap", "mcap-storage", "sqlite3", "sqlite3-message", "sqlite3-file")


@contextmanager
def new_bag(folder, kind="mcap"):
    """Yield a writer whose `path` is the bag: a file for ROS 1, and a folder for ROS 2."""
    storage, _, compression = kind.upper().partition("-")
    if storage == "BAG":
        writer = rosbag1.Writer(folder / "drive.bag")
        writer.chunk_threshold = 30_000
        if compression:
            writer.set_compression(rosbag1.Writer.CompressionFormat[compression])
    else:
        writer = rosbag2.Writer(folder / "drive", version=8, storage_plugin=rosbag2.StoragePlugin[storage])
        if compression:
            writer.set_compression(rosbag2.CompressionMode[compression], rosbag2.CompressionFormat.ZSTD)
    with writer:
        bag = BagWriter(writer)
        bag.path = writer.path
        yield bag


def write_bag(folder, kind="mcap", frames=3):
    with new_bag(folder, kind) as bag:
        bag.static_frames()
        for index in range(frames):
            bag.moment(index)
    return bag.path
