"""Wheels that the default index lacks, from the hosts that `--prebuilt` consents to."""
