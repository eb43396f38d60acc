"""ROS 1 bags, ROS 2 bags and MCAP files, with no ROS install.

`rosbags` supplies the message types and their serialisation. Its file readers need the index at a file's end, which a
recording that was cut off lacks, and they cannot go to one message. So the containers' records are walked here.
"""
