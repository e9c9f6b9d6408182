// Where the user is, and how that view stood: its scroll, its open folds and its lists' lengths.
// Each entry of the browser's history has a place of its own, to which Back returns.

import { query } from "./api.js";
import { announce, keep, kept, newId } from "./tab.js";

const KEPT_PLACES = 50;

let places = new Map();
export let place = { open: {}, rows: {} };

export const restorePlaces = () => (places = new Map(kept("places", [])));
export const keepPlaces = () => keep("places", [...places].slice(-KEPT_PLACES));

/** Take up the place of the history's present entry. Returns whether the user was here before. */
export function arrive() {
  if (!history.state?.key) history.replaceState({ key: newId() }, "");
  const known = places.get(history.state.key);
  places.set(history.state.key, (place = known ?? { open: {}, rows: {} }));
  return Boolean(known);
}

/** A model's answers may quote what has since been erased. */
export function dropAnswers() {
  for (const one of places.values()) delete one.answer;
  keepPlaces();
}

export const link = (view, values = {}) => `#/${view}?${query(values)}`.replace(/\?$/, "");

/** Go to a route, or draw the present one afresh where it stands. */
export function go(route = location.hash) {
  if (route === location.hash) announce("changed");
  else location.hash = route;
}
