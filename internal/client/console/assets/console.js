// The server renders every page, and every form works without this script. It adds live updates, previews, the timeline's slider, the countdown and copying.

const main = document.querySelector('main');
const offline = document.getElementById('offline');

// morph makes an element's children equal to another's, and keeps the nodes that it can.
// So the focus, the selection, open sections and whatever the user has typed stay as they are.
function morph(shown, next) {
  const byID = new Map([...shown.children].filter((child) => child.id).map((child) => [child.id, child]));
  const wanted = new Set([...next.children].map((child) => child.id));
  for (const [id, child] of byID) if (!wanted.has(id)) child.remove();

  let cursor = shown.firstChild;
  for (const node of [...next.childNodes]) {
    let match = byID.get(node.id);
    if (!node.id && cursor && !cursor.id && cursor.nodeName === node.nodeName) match = cursor;
    if (match?.nodeName !== node.nodeName) {
      shown.insertBefore(node, cursor);
      continue;
    }
    // Moving a node would take its focus away, so the nameless nodes ahead of it go instead.
    while (cursor !== match && !cursor.id) cursor = remove(cursor);
    if (cursor === match) cursor = cursor.nextSibling;
    else shown.insertBefore(match, cursor);
    update(match, node);
  }
  while (cursor) cursor = remove(cursor);
}

function remove(node) {
  const next = node.nextSibling;
  node.remove();
  return next;
}

function update(shown, next) {
  if (shown.isEqualNode(next)) return;
  if (shown.nodeType !== Node.ELEMENT_NODE) {
    shown.nodeValue = next.nodeValue;
    return;
  }
  for (const { name } of [...shown.attributes]) if (name !== 'open' && !next.hasAttribute(name)) shown.removeAttribute(name);
  for (const { name, value } of next.attributes) if (name !== 'open' && shown.getAttribute(name) !== value) shown.setAttribute(name, value);
  morph(shown, next);
}

function show(content) {
  const focused = document.activeElement;
  morph(main, content);
  if (focused.isConnected && focused !== document.activeElement) focused.focus({ preventScroll: true });
  showMoment();
  countDown();
}

// A live page has one stream of events, while it is visible. A browser allows only a few connections to one host.

// The server writes at least every ten seconds, and may take thirty to give up on a read.
const longestSilence = 45_000;
const reconnectAfter = 3_000;
let stream, streamTimer;

function connect() {
  stream?.close();
  clearTimeout(streamTimer);
  if (document.hidden) return;
  stream = new EventSource(location.href);
  streamTimer = setTimeout(reconnect, longestSilence);
  stream.onerror = reconnect;
  stream.onmessage = (event) => {
    clearTimeout(streamTimer);
    streamTimer = setTimeout(reconnect, longestSilence);
    offline.hidden = true;
    const content = JSON.parse(event.data);
    if (content) show(new DOMParser().parseFromString(`<main>${content}</main>`, 'text/html').querySelector('main'));
  };
}

function reconnect() {
  stream.close();
  clearTimeout(streamTimer);
  offline.hidden = false;
  streamTimer = setTimeout(connect, reconnectAfter);
}

if ('live' in main.dataset) {
  connect();
  document.addEventListener('visibilitychange', connect);
  // Some browsers report a stream as failed when they leave the page.
  addEventListener('pagehide', () => stream?.close());
}

// A form asks the server what its input would do, whenever the user pauses.

const typingPause = 250;
let previewTimer, previewRequest;

function stopPreview() {
  clearTimeout(previewTimer);
  previewRequest?.abort();
}

async function preview(form) {
  const { signal } = (previewRequest = new AbortController());
  const body = new URLSearchParams(new FormData(form));
  body.set('preview', 'on');
  try {
    const response = await fetch(location.pathname, { method: 'POST', body, signal });
    const page = new DOMParser().parseFromString(await response.text(), 'text/html');
    // Any other answer would replace the form, and lose its input.
    if (!page.getElementById(form.id)) throw new Error(`the server answered ${response.status}`);
    // A preview must not take the focus to a field that is wrong.
    for (const element of page.querySelectorAll('[autofocus]')) element.removeAttribute('autofocus');
    offline.hidden = true;
    show(page.querySelector('main'));
  } catch {
    if (signal.aborted) return;
    offline.hidden = false;
    previewTimer = setTimeout(preview, reconnectAfter, form);
  }
}

document.addEventListener('input', ({ target }) => {
  if (target.id === 'moment') showMoment(true);
  if (target.name === 'time') moveSlider(target.value);
  const form = target.closest('form[data-preview]');
  if (!form || target.closest('#outlook')) return;
  stopPreview();
  document.getElementById('forecast').setAttribute('aria-busy', 'true');
  previewTimer = setTimeout(preview, typingPause, form);
});

document.addEventListener('submit', (event) => {
  const form = event.target;
  if (!('preview' in form.dataset)) return;
  stopPreview();
  if ('sent' in form.dataset) event.preventDefault();
  form.dataset.sent = '';
});

// A page that comes back from the browser's history can be sent again.
addEventListener('pageshow', () => document.querySelector('[data-sent]')?.removeAttribute('data-sent'));

// The slider of a timeline counts seconds since 1970.

function showMoment(moved) {
  const slider = document.getElementById('moment');
  if (!slider) return;
  const moment = new Date(slider.value * 1000);
  const text = moment.toUTCString().slice('Mon, '.length).replace(/^0/, '').replace(/ (\S+) GMT$/, ', $1 UTC');
  slider.setAttribute('aria-valuetext', text);
  for (const output of document.querySelectorAll('[data-moment]')) output.textContent = text;
  const field = slider.form.elements.time;
  if (field && moved) field.value = moment.toISOString().slice(0, '2006-01-02T15:04:05'.length);
  else if (field) moveSlider(field.value);
}

function moveSlider(time) {
  const slider = document.getElementById('moment');
  if (slider && time) slider.value = Date.parse(`${time}Z`) / 1000;
}

function countDown() {
  for (const clock of document.querySelectorAll('[data-countdown]')) {
    const left = Math.max(0, Date.parse(clock.dateTime) - Date.now());
    const days = Math.floor(left / 86_400_000);
    clock.textContent = (days ? `${days} d ` : '') + new Date(left).toISOString().slice(11, 19);
  }
}

document.addEventListener('click', async ({ target }) => {
  if (!('copy' in target.dataset)) return;
  await navigator.clipboard.writeText(target.nextElementSibling.textContent);
  target.textContent = 'Copied';
  setTimeout(() => (target.textContent = 'Copy'), 2000);
});

showMoment();
countDown();
setInterval(countDown, 1000);
