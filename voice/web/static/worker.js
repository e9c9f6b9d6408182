// The service worker. It keeps the page's own files for when the server is away, and nothing of a user's.

const ROOT = registration.scope;

addEventListener("install", () => skipWaiting());
addEventListener("activate", (event) => event.waitUntil(clients.claim()));

async function freshOrKept(request, url) {
  const cache = await caches.open("annie");
  const response = await fetch(request).catch(() => null);
  if (response?.ok) cache.put(url, response.clone()).catch(() => {});
  if (response && response.status < 500) return response;
  return (await cache.match(url)) ?? response ?? Response.error();
}

addEventListener("fetch", (event) => {
  const [url] = event.request.url.split(/[?#]/);
  if (url === ROOT || url.startsWith(`${ROOT}static/`)) event.respondWith(freshOrKept(event.request, url));
});

addEventListener("notificationclick", (event) => {
  event.notification.close();
  const raise = ([open]) => open?.focus() ?? clients.openWindow(`${ROOT}#/today`);
  event.waitUntil(clients.matchAll({ type: "window" }).then(raise));
});
