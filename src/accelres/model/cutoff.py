"""A hard limit on the time of upload: a date, a time, a duration, or `false` for none."""

import re
import time
from datetime import datetime, timedelta, timezone
from typing import NamedTuple

NO_LIMIT = "false"

_SECONDS = {"w": 7 * 86400, "d": 86400, "h": 3600, "m": 60, "s": 1}
_PART = r"(\d{1,9}) *(w(?:(?:ee)?ks?)?|d(?:ays?)?|h(?:(?:ou)?rs?)?|m(?:in(?:ute)?s?)?|s(?:ec(?:ond)?s?)?)"
_ISO = r"p(?=.*\d)(?:\d{1,9}w)?(?:\d{1,9}d)?(?:t(?:\d{1,9}h)?(?:\d{1,9}m)?(?:\d{1,9}s)?)?"
_FORMS = "write a date (2025-06-30), a time (2025-06-30T12:00:00Z), a duration (7 days, P7D) or false"


class Cutoff(NamedTuple):
    """The first instant that is too new."""

    text: str
    """The instant in UTC, in a form that compares as text with an upload time."""
    timestamp: float

    @classmethod
    def parse(cls, written: str) -> "Cutoff":
        """Read a date, a time or a duration, or raise ValueError."""
        try:
            if (seconds := _duration(written)) is not None:
                # Rounding down keeps the cached listings of one instant useful for a while.
                step = 3600 if seconds >= _SECONDS["d"] else 60
                moment = datetime.fromtimestamp(max(time.time() - seconds, 0) // step * step, timezone.utc)
            elif re.match(r"\d{4}-\d\d-\d\d", written):
                moment = datetime.fromisoformat(re.sub(r"[zZ]$", "+00:00", written))
                moment += timedelta(days=":" not in written)
                moment = moment.astimezone(timezone.utc) if moment.tzinfo else moment.replace(tzinfo=timezone.utc)
            else:
                raise ValueError(written)
        except (ValueError, OverflowError):
            raise ValueError(_FORMS) from None
        return cls(moment.replace(tzinfo=None).isoformat(), moment.timestamp())


def limit_text(value: object) -> str:
    """Return a limit as text, whichever of TOML's types it had, or raise ValueError."""
    text = str(value).strip()
    if text.lower() == NO_LIMIT:
        return NO_LIMIT
    text = text.replace(" ", "T") if re.match(r"\d{4}-", text) else text
    Cutoff.parse(text)
    return text


def limit_of_pip(text: str) -> str:
    """Translate pip's `uploaded-prior-to`, in which a date means the start of that day in local time."""
    if not re.fullmatch(r"\d{4}-\d\d-\d\d(?:T[\d:.]+)?", text := limit_text(text)):
        return text
    return datetime.fromisoformat(text).astimezone().isoformat()


def strictest(*limits: str | None) -> str | None:
    """Return the limit that excludes most, or None if there is none."""
    real = [limit for limit in limits if limit and limit != NO_LIMIT]
    return min(real, key=lambda limit: Cutoff.parse(limit).timestamp, default=None)


def fixed(limit: str) -> str:
    """Return a duration as the instant that it stands for now, and any other limit as it is."""
    return limit if _duration(limit) is None else f"{Cutoff.parse(limit).text}Z"


def _duration(written: str) -> int | None:
    text = written.lower().removesuffix(" ago")
    if not re.fullmatch(rf"{_ISO}|(?:{_PART},? *)+", text):
        return None
    return sum(int(count) * _SECONDS[unit[0]] for count, unit in re.findall(_PART, text))
