"""MCAP files, as ROS 2 records its bags. `docs/bags.md` says whose clock each time counts."""
