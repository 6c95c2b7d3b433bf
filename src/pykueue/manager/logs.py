"""Logging: one structured line for each record, ours or a library's, set up by Kueue's flags."""

import logging
import sys
import time
from dataclasses import dataclass

import structlog
from structlog.typing import EventDict, Processor, WrappedLogger

LEVELS = {
    "debug": logging.DEBUG,
    "info": logging.INFO,
    "error": logging.ERROR,
    "panic": logging.CRITICAL,
}
TEXT_TIMES = ("iso8601", "rfc3339", "rfc3339nano")
TICKS_A_SECOND = {"epoch": 1, "millis": 10**3, "nano": 10**9, "nanos": 10**9}
# Kueue's Deployment passes verbosity 2, at which it too logs no single requests.
DEBUG_VERBOSITY = 3


def level_of(text: str) -> int:
    """Return the logging level for a level's name or a verbosity above 0, or raise ValueError."""
    if text.isdecimal() and int(text) > 0:
        return logging.DEBUG if int(text) >= DEBUG_VERBOSITY else logging.INFO
    if text.lower() not in LEVELS:
        raise ValueError(f"{text!r} is not one of {', '.join(LEVELS)}, or a number above 0")
    return LEVELS[text.lower()]


@dataclass(frozen=True, slots=True)
class LogOptions:
    """What the manager's logging flags ask for."""

    level: int = logging.INFO
    console: bool = False  # text for people, in place of JSON
    time_encoding: str = "rfc3339nano"
    stack_level: int = logging.CRITICAL  # exceptions are always logged with their traceback


def configure_logs(options: LogOptions) -> None:
    """Send structlog's records and those of the `logging` module to stderr, in one format."""

    def add_stack(_: WrappedLogger, level: str, event: EventDict) -> EventDict:
        if logging.getLevelNamesMapping().get(level.upper(), 0) >= options.stack_level:
            event["stack_info"] = True
        return event

    enrich: list[Processor] = [
        structlog.processors.add_log_level,
        _timestamper(options.time_encoding),
        add_stack,
        structlog.processors.StackInfoRenderer(),
        structlog.processors.format_exc_info,
    ]
    render: list[Processor] = (
        [structlog.dev.ConsoleRenderer(colors=False, repr_native_str=True, timestamp_key="ts")]
        if options.console
        else [structlog.processors.EventRenamer("msg"), structlog.processors.JSONRenderer()]
    )
    structlog.configure(
        processors=[*enrich, *render],
        wrapper_class=structlog.make_filtering_bound_logger(options.level),
        logger_factory=structlog.WriteLoggerFactory(sys.stderr),
        cache_logger_on_first_use=True,
    )
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(
        structlog.stdlib.ProcessorFormatter(
            foreign_pre_chain=[structlog.stdlib.add_logger_name, *enrich],
            processors=[structlog.stdlib.ProcessorFormatter.remove_processors_meta, *render],
        )
    )
    handler.addFilter(_retries_are_warnings)
    # Below WARNING, Kopf would log every event that it has handled.
    logging.basicConfig(handlers=[handler], level=max(options.level, logging.WARNING), force=True)
    logging.captureWarnings(True)


def _retries_are_warnings(record: logging.LogRecord) -> bool:
    """Lower Kopf's "will retry" errors to warnings, and return whether to log the record.

    Kopf logs an error each time that the API server asks it to wait.
    """
    if record.name.startswith("kopf.") and "will retry" in str(record.msg):
        record.levelno, record.levelname = logging.WARNING, "WARNING"
    return record.levelno >= logging.root.level


def _timestamper(encoding: str) -> Processor:
    if encoding in TEXT_TIMES:
        return structlog.processors.TimeStamper("iso", key="ts")

    def stamp(_: WrappedLogger, __: str, event: EventDict) -> EventDict:
        event["ts"] = time.time() * TICKS_A_SECOND[encoding]
        return event

    return stamp
