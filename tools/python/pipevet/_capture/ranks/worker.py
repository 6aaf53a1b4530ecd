"""What the process of one rank does, from its fork to its end."""

from ..._errors import Error, InvalidInput
from ..buffers import name_buffers
from ..gradients.examiner import Examiner, Mode
from ..rank import StandIns
from .link import Link
from .messages import End
from .reads import ReadWatch
from .request import Layout, Request
from .script import run_script
from .together import Together


def work(stand_ins: StandIns, request: Request, layout: Layout, mode: Mode, rank: int, link: Link) -> None:
    """Runs the script, and then answers the driver's questions about its gradients until it is killed."""
    recorder, reads = stand_ins.recorder, ReadWatch(request.output)
    examiner = Examiner(recorder, stand_ins.patches, mode)
    if not request.alone:
        recorder.transport = transport = Together(recorder, link, examiner.tape)
        examiner.start(transport, request.steps)
    try:
        run_script(stand_ins, request, layout, rank, link)
        if reads.was_read():
            raise InvalidInput(f"the script uses {request.output}; write to another file")
    except Error as error:
        link.ask(error)
    link.send(End(name_buffers(recorder.log), examiner.summary()))
    examiner.serve(link)
