"""The run folder, and the step runner that does all caching and resuming."""

from smartsearch.runs._run import Run

__all__ = ["Run"]

# Helpers that the commands share. Unlike the names in `__all__`, they may change in any release.
from smartsearch.runs._cache import DiskStore, Store
from smartsearch.runs._climb_rounds import ClimbRound, read_rounds, save_rounds
from smartsearch.runs._funnel import Funnel, read_funnels
from smartsearch.runs._outages import OutageMeter
from smartsearch.runs._passed_over import pass_over, passed_over
from smartsearch.runs._record_file import RecordFile
from smartsearch.runs._record_step import stored_records
from smartsearch.runs._run import STAGES, Stage
from smartsearch.runs._step import is_step, set_aside
from smartsearch.runs._stored import (
    has_shape,
    our_json_path,
    our_path,
    read_report,
    read_versioned,
    report_path,
    report_shape,
    require_space,
    save_report,
    write_json,
    write_json_lines,
    write_whole,
)
