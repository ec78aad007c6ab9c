"""Stands in for webdataset in the child processes of a program that has called install()."""

import shardfeed.wds

shardfeed.wds.install()
