// Where in a recording the viewer is, and playing it at the speed at which it was taken.

import { $, write } from "./dom.js";
import { findings, onFindings } from "./findings.js";

const slider = $("#position"), USUAL_RATE = 40;
let position = null, since = 0;

export const player = {
  playing: false,
  onchange: null,

  seek(frame) {
    play(false);
    slider.value = frame;
    position = slider.valueAsNumber;
    player.onchange();
  },

  frame() {
    const { frames: [first, last], times: [start, end] } = findings.facts, now = performance.now();
    if (player.playing) {
      const rate = end > start ? (last - first) / (end - start) : USUAL_RATE;
      // Where the disk cannot keep up, it plays slower rather than jump further and further.
      slider.value = position = Math.min(last, position + Math.min(32, (rate * (now - since)) / 1000));
      since = now;
      if (position === last) play(false);
    }
    return Math.round(position);
  },
};

function play(playing) {
  [player.playing, since] = [playing, performance.now()];
  write($("#play"), playing ? "Pause" : "Play");
}

onFindings(({ facts, live }) => {
  $("#player").hidden = live || !facts?.recorded;
  if (!facts?.frames) return (position = null);
  [slider.min, slider.max] = facts.frames;
  if (position == null) player.seek(facts.frames[1]);
});

slider.oninput = () => player.seek(slider.valueAsNumber);
$("#play").onclick = () => {
  if (position >= slider.max) position = Number(slider.min);
  play(!player.playing);
};
