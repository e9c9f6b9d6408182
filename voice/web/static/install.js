// Makes the page an app: it opens while the server is away, and can notify on a phone.

const WORKER = new URL("worker.js", import.meta.url).href;

export async function install() {
  if (!navigator.serviceWorker) return;
  // The page's one trusted type, and it can name nothing but this file.
  const policy = window.trustedTypes?.createPolicy("worker", { createScriptURL: () => WORKER });
  try {
    const first = !navigator.serviceWorker.controller;
    if (!(await navigator.serviceWorker.register(policy?.createScriptURL("") ?? WORKER, { scope: "./" }))) return;
    const folder = new URL(".", WORKER).href;
    const files = performance.getEntriesByType("resource").map(({ name }) => name).filter((url) => url.startsWith(folder));
    if (first) await (await caches.open("annie")).addAll(["./", ...new Set(files)]);
  } catch {
    // A private window or a self-signed certificate. The page works without it.
  }
}
