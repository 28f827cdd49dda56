"""The second writer fails softly, so only a test of its own shows that it works."""

from gdexp.tracking.files import read_result
from gdexp.tracking.location import Location
from gdexp.workflows.compute import carry_out_chunk
from gdexp.workflows.jobs import Job
from gdexp.workflows.scribe import Scribe
from tests.support import plan, wait_until


def test_the_scribe_records_a_whole_run(project):
    config = plan().runs[0].config
    carry_out_chunk(project.root, [Job(config, project.root, 100, "key")])
    scribe = Scribe(Location(project.root, None), "gdexp")
    try:
        arguments = "alone", config, {}, *read_result(project.root / "key")
        stored = wait_until(lambda: scribe.offer(arguments)).result(60)
    finally:
        scribe.stop(0)
    (run,) = project.runs()
    assert (run.info.run_id, run.info.status) == (stored.run_id, "FINISHED")
    assert run.inputs.dataset_inputs
    assert len(project.theta({"run_id": stored.run_id})) == 11
