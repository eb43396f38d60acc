"""Run by the system's Python: writes bags with ROS 1's own `rosbag` and message classes into a folder."""

import os
import sys
from pathlib import Path

import rosbag
from genpy import Time
from geometry_msgs.msg import Point32, TransformStamped
from nav_msgs.msg import Odometry
from sensor_msgs import point_cloud2
from sensor_msgs.msg import CameraInfo, ChannelFloat32, Image, PointCloud, PointField
from std_msgs.msg import Header
from tf2_msgs.msg import TFMessage

POINTS = [(10, 1, 0, -3), (20, -2, 0.5, -3)]


def record(bag, old_cloud=False):
    for child, turn in {"camera": (-0.5, 0.5, -0.5, 0.5), "radar": (0, 0, 0, 1)}.items():
        link = TransformStamped(header=Header(frame_id="base_link"), child_frame_id=child)
        rotation = link.transform.rotation
        rotation.x, rotation.y, rotation.z, rotation.w = turn
        bag.write("/tf_static", TFMessage([link]), Time(1000))
    for index in range(20):
        now = Time(1000, index * 10**8)
        camera, radar = (Header(index, now, frame) for frame in ("camera", "radar"))
        odometry = Odometry(header=Header(index, now, "odom"), child_frame_id="base_link")
        odometry.pose.pose.position.x, odometry.pose.pose.orientation.w = index, 1
        if old_cloud:
            speeds = ChannelFloat32("Doppler", [point[3] for point in POINTS])
            cloud = PointCloud(radar, [Point32(*point[:3]) for point in POINTS], [speeds])
        else:
            fields = [PointField(name, 4 * n, PointField.FLOAT32, 1) for n, name in enumerate(("x", "y", "z", "v_r"))]
            cloud = point_cloud2.create_cloud(radar, fields, POINTS)
        info = CameraInfo(
            header=camera, height=48, width=80, distortion_model="plumb_bob", K=[50, 0, 40, 0, 50, 24, 0, 0, 1]
        )
        image = Image(camera, 48, 80, "mono8", 0, 80, bytes([index]) * (48 * 80))
        for topic, message in {
            "/odom": odometry,
            "/radar": cloud,
            "/cam/camera_info": info,
            "/cam/image": image,
        }.items():
            bag.write(topic, message, now)


os.chdir(sys.argv[1])
for compression in ("none", "bz2", "lz4"):
    with rosbag.Bag(f"{compression}.bag", "w", compression, chunk_threshold=20_000) as bag:
        record(bag, old_cloud=compression == "bz2")

Path("compressed").mkdir()
with rosbag.Bag("compressed/drive.bag", "w") as bag:
    record(bag)
rosbag.rosbag_main.compress_cmd(["--quiet", "compressed/drive.bag"])  # leaves drive.orig.bag

bag = rosbag.Bag("killed.bag.active", "w", chunk_threshold=20_000)
record(bag)
bag._file.flush()
os._exit(0)
