"""SCPI, in which a command draws no reply, and a refusal waits in a queue."""

from .line import SerialLine
from .port import Refused


class ScpiLine(SerialLine):
    """`identity` is a pattern that is found in the reply to `*IDN?`, and in no other."""

    separators = ";"

    def __init__(self, port: str, identity: str, *, baud: int = 9600, timeout: float = 1.0) -> None:
        super().__init__(
            port,
            probe=("*IDN?", identity),
            baud=baud,
            send_end="\n",
            reply_end="\n",
            ack=None,
            spoiler=None if port.upper().startswith("USB") else "~~",  # USB's messages come whole
            timeout=timeout,
        )

    async def identify(self) -> str:
        """Maker, model and serial number."""
        return " ".join((await self.query("*IDN?")).split(",")[:3])

    async def command(self, request: str, *, repeat: bool = False, expect: str = "") -> str:
        async with self.together():
            await self.send("*CLS", repeat=True)
            await self.send(request, repeat=repeat)
            error = await self.query("SYST:ERR?", r"[-+]?\d+,.*")
        if int(error.partition(",")[0]):
            raise Refused(f"{request!r} was refused: {error}")
        return ""
