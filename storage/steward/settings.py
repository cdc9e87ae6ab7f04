"""Settings of approval and retention."""

from pydantic import Field

from facemill.common.settings import Section


class StewardSettings(Section):
    """Approval, retention and clean-up."""

    auto_approve: bool = False
    """Let the schedule approve the newest snapshot by itself when every check passes."""
    approve_cron: str = "0 6 * * *"
    """When `approve-snapshot/scheduled` runs. It also announces approvals that reached no server. Empty: never."""
    retention_cron: str = "30 0 * * *"
    """When `enforce-retention/daily` erases what consent no longer covers. Empty: only when asked."""
    keep_last: int = Field(3, ge=1)
    """How many of the newest snapshots `gc` keeps whole."""
    keep_approved: bool = True
    """Whether `gc` also keeps every snapshot that was approved or trained on. The last approved is always kept."""
