"""Work out how long releases must settle, from the options and the hard limits."""

from datetime import date

from accelres.index.configuration import IndexConfig
from accelres.model.settings import Settings
from accelres.resolve.problem import Cooldown


def cooldown_of(settings: Settings, config: IndexConfig) -> Cooldown | None:
    """Count back from today, or from a limit that is a date. One that is a duration replaces the default."""
    if not settings.cooldown or (config.is_limit_rolling and "cooldown" not in settings.origins):
        return None
    today = date.today().isoformat()
    limit = today if config.is_limit_rolling else (config.exclude_newer or today)[:10]
    until = date.fromordinal(max(date.fromisoformat(min(limit, today)).toordinal() - settings.cooldown, 1))
    return Cooldown(settings.cooldown, until.isoformat(), frozenset(config.exclude_newer_package))
