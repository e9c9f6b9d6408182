// What this tab keeps across a reload. It belongs to one user, and goes when they do.

let wiped = false;

export function kept(name, otherwise) {
  try {
    return JSON.parse(sessionStorage.getItem(name)) ?? otherwise;
  } catch {
    return otherwise;
  }
}

export function keep(name, value) {
  try {
    if (wiped || value === undefined) sessionStorage.removeItem(name);
    else sessionStorage.setItem(name, JSON.stringify(value));
  } catch {
    // The storage is full or switched off, which costs only what a reload would have kept.
  }
}

/** Drop everything. With `forGood`, nothing more is kept until the page has reloaded. */
export function wipe(forGood) {
  wiped = forGood;
  try {
    sessionStorage.clear();
  } catch {
    // Then nothing was kept.
  }
}

/** A UUID. `crypto.randomUUID` is missing from a page that came over plain HTTP. */
export const newId = () =>
  "xxxxxxxx-xxxx-4xxx-8xxx-xxxxxxxxxxxx".replace(/x/g, () =>
    (crypto.getRandomValues(new Uint8Array(1))[0] & 15).toString(16),
  );

/** Tell the rest of the page: "unauthorised", "forgot", "changed" or "reachable". */
export const announce = (type) => dispatchEvent(new Event(type));
