"""A PID controller's next output, in plain numbers."""

from dataclasses import dataclass


@dataclass
class PidRule:
    """The derivative is the reading's, so a new target gives it no kick."""

    kp: float
    ki: float
    kd: float
    low: float
    high: float
    target: float
    output: float
    """The latest, which is where the loop starts from."""

    def __post_init__(self) -> None:
        self._base = self.output = self._within(self.output)
        self._reading: float | None = None
        self._slope = 0.0

    def restart(self) -> None:
        """Has the next step go on from the present output, whatever has happened meanwhile."""
        self._reading, self._slope = None, 0.0

    def step(self, reading: float, seconds: float) -> float:
        """The output for a reading that was taken so many seconds after the last."""
        error = self.target - reading
        if self._reading is None:
            if self.ki:  # with no integral, this would cancel the loop's only answer to the error
                self._base = self.output - self.kp * error
        elif seconds > 0:
            # Smoothed over a tenth of the derivative time, or noise would drive the output.
            lag = abs(self.kd / self.kp) / 10 if self.kp else 0
            slope = (reading - self._reading) / seconds
            self._slope += (slope - self._slope) * seconds / (lag + seconds)
            rest = self.kp * error - self.kd * self._slope
            # The integral grows only as far as brings the output to a limit, so it cannot wind up.
            least, most = min(self._base, self.low - rest), max(self._base, self.high - rest)
            self._base = min(max(self._base + self.ki * error * seconds, least), most)
        self._reading = reading
        self.output = self._within(self._base + self.kp * error - self.kd * self._slope)
        return self.output

    def _within(self, output: float) -> float:
        return min(max(output, self.low), self.high)
