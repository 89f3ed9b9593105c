// Numbers, units and times, as a person reads them.

const formats = {};

export function number(value, digits = 4) {
  if (typeof value !== "number") return value == null ? "–" : String(value);
  const size = Math.abs(value);
  if (size >= 1e7 || (size && size < 1e-4)) return Number(value.toPrecision(3)).toExponential().replace("e+", "e");
  const most = Math.max(digits, Math.ceil(Math.log10(size + 1)));
  formats[most] ??= new Intl.NumberFormat("en", { maximumSignificantDigits: most });
  return formats[most].format(value).replace("-", "−");
}

/** Both to the error's second digit. */
export function uncertain(value, error) {
  if (!error) return number(value, 3);
  const digits = Math.max(0, 1 - Math.floor(Math.log10(error)));
  const fixed = { minimumFractionDigits: digits, maximumFractionDigits: digits };
  return [value, error].map((part) => part.toLocaleString("en", fixed)).join(" ± ");
}

export const unit = (name) =>
  (name ?? "").replace("degC", "°C").replace(/\bdeg\b/, "°").replace(/\bu(?=[A-Za-z]\b)/, "µ").replace(/^1\//, "/");

export function duration(seconds) {
  if (seconds == null) return "–";
  const whole = Math.round(seconds), two = (part) => String(part % 60).padStart(2, "0");
  const minutes = Math.floor(whole / 60);
  return `${minutes > 59 ? `${Math.floor(minutes / 60)}:${two(minutes)}` : minutes}:${two(whole)}`;
}

export const clock = (seconds) => new Date(seconds * 1000).toLocaleTimeString("en-GB");
export const words = (name) => name.replaceAll("_", " ");
export const capital = (text) => text.charAt(0).toUpperCase() + text.slice(1);

const TONES = {
  good: ["completed", "confirmed", "valid"],
  busy: ["on", "open", "running", "dispensing", "acquiring", "counting", "moving", "tuning", "regulating", "holding", "left"],
  warn: ["paused", "held", "interrupted", "provisional", "unhomed"],
  bad: ["fault", "failed", "crashed", "unreadable", "withdrawn"],
};
export const toneOf = (state) => Object.keys(TONES).find((tone) => TONES[tone].includes(state));
