"""A ROS bag or MCAP file as a data set."""

from semodepth.datasets.bag.dataset import Bag

__all__ = ["Bag"]
