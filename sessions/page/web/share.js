// Makes links that only watch, and revokes them.

import { get } from "./api.js";
import { ask, button, complain, el, fill } from "./dom.js";

export function share() {
  const made = el("div"), list = el("ul.rows");
  const refresh = (names) =>
    fill(list, names.map((name) => el("li", el("span", name), button("Revoke", () => revoke(name)))));
  const revoke = (name) => get("shares", { name }, { method: "DELETE" }).then(refresh, complain);
  const body = [
    el("p", "A shared link shows this page and its runs, and can change nothing."),
    el("label", "Whom it is for", el("input", { name: "name", required: true, placeholder: "wall" })),
    made,
    list,
  ];
  ask("Share", body, "Make a link", async ({ name }) => {
    const value = `${location.origin}/#token=${await get("shares", { name }, { method: "POST" })}`;
    const field = el("input", { value, readOnly: true, onfocus: () => field.select() });
    fill(made, el("label", "The link, which is shown only now", field));
    field.focus();
    refresh(await get("shares"));
    return "stay";
  });
  get("shares").then(refresh, complain);
}
