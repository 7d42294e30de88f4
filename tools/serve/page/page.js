// Text reaches the page only through textContent, so markup in it stays text.
'use strict';

const POLL_MILLISECONDS = 500;
const TIER_COLOURS = {
  pinned: '#7b61c9',
  archive: '#3f83c9',
  warm: '#e3a530',
  hot: '#d9553f'
};
const PURPOSE_COLOURS = {
  weights: '#55707f',
  cache_data: '#2f9e77',
  cache_slots: '#8fd0b4'
};
const OTHER_COLOURS = [
  '#b5651d', '#c9a0dc', '#d9c04a', '#e08aa4', '#6aa9e0', '#a04a62', '#999999', '#4a4ab0', '#a3b845',
  '#e8875a'
];

const byId = (id) => document.getElementById(id);

let chat = [];
let apiKey = '';
let replying = null;  // An AbortController, while a reply streams.

function element(tag, className, text = '') {
  return Object.assign(document.createElement(tag), {className, textContent: text});
}

async function ask(path, options = {}) {
  const headers = apiKey ? {Authorization: `Bearer ${apiKey}`} : {};
  const response = await fetch(path, {...options, headers});
  byId('unlock').hidden = response.status !== 401;
  if (!response.ok) throw new Error((await response.json()).error.message);
  return response;
}

// ---- The chat ----

async function* events(response) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  for (let pending = '';;) {
    const {value, done} = await reader.read();
    if (done) throw new Error('the connection was lost');
    const whole = (pending + value).split('\n\n');
    pending = whole.pop();
    for (const data of whole.map((event) => event.slice('data: '.length))) {
      if (data === '[DONE]') return;
      yield JSON.parse(data);
    }
  }
}

function showError(message) {
  Object.assign(byId('error'), {textContent: message, hidden: !message});
}

// The list follows a reply only while the reader is at its end.
function changeMessages(change) {
  const list = byId('messages');
  const following = list.scrollHeight - list.scrollTop - list.clientHeight < 40;
  change();
  if (following) list.scrollTop = list.scrollHeight;
}

function showMessage({role, content}) {
  const item = element('li', role);
  item.append(element('div', 'text', content));
  changeMessages(() => byId('messages').append(item));
  return item;
}

function summary(usage, cut) {
  const reused = usage.prompt_tokens_details.cached_tokens;
  return `${usage.completion_tokens} tokens${cut ? ', cut at the limit' : ''} · ` +
      `${reused} of ${usage.prompt_tokens} prompt tokens reused` +
      (usage.evicted_slots > 0 ? ` · ${usage.evicted_slots} slots evicted` : '');
}

async function streamReply(messages, reply, item) {
  const body = JSON.stringify({messages, stream: true, stream_options: {include_usage: true}});
  const response =
      await ask('v1/chat/completions', {method: 'POST', body, signal: replying.signal});
  let cut = false;
  let reasoning = '';
  for await (const {error, choices, usage} of events(response)) {
    if (error) throw new Error(error.message);
    reply.content += choices[0]?.delta.content ?? '';
    reasoning += choices[0]?.delta.reasoning_content ?? '';
    cut ||= choices[0]?.finish_reason === 'length';
    changeMessages(() => {
      item.firstChild.textContent = reply.content;
      if (reasoning) item.dataset.reasoning = reasoning;
      if (usage) item.append(element('div', 'quiet', summary(usage, cut)));
    });
  }
}

function setReplying(controller) {
  replying = controller;
  byId('send').hidden = controller !== null;
  byId('stop').hidden = controller === null;
}

async function send() {
  const question = {role: 'user', content: byId('question').value};
  if (replying || !question.content.trim()) return;
  const reply = {role: 'assistant', content: ''};
  const turns = chat;  // New chat may replace it meanwhile.
  const items = [question, reply].map(showMessage);
  byId('question').value = '';
  showError('');
  setReplying(new AbortController());
  try {
    await streamReply([...turns, question], reply, items[1]);
    turns.push(question, reply);
  } catch (error) {
    if (error.name !== 'AbortError') showError(error.message);
    if (reply.content) {
      turns.push(question, reply);
    } else if (turns === chat) {
      items.forEach((item) => item.remove());
      byId('question').value ||= question.content;
    }
  }
  setReplying(null);
}

// ---- The map ----

function size(bytes) {
  const [unit, name] = bytes >= 2 ** 20 ? [2 ** 20, 'MiB'] : [2 ** 10, 'KiB'];
  return `${(bytes / unit).toFixed(1)} ${name}`;
}

const sum = (numbers) => numbers.reduce((a, b) => a + b, 0);

function block({name, bytes, colour}, wholeBytes) {
  const node = element('div', name);
  node.title = `${name}: ${size(bytes)}`;
  Object.assign(node.style, {background: colour, flexBasis: `${100 * bytes / wholeBytes}%`});
  return node;
}

function legendItem({name, bytes, colour}) {
  const item = element('li', '');
  item.append(
      element('span', 'swatch'), element('span', '', name), element('span', '', size(bytes)));
  item.firstChild.style.background = colour;
  return item;
}

function tiers(bytesOf) {
  const tier = ([name, colour]) => ({name, colour, bytes: bytesOf(name)});
  return Object.entries(TIER_COLOURS).map(tier);
}

function drawCache({state, tokens, evicted_slots: evicted, layer_bytes: layers}) {
  const tallest = Math.max(1, ...layers.map((layer) => sum(Object.values(layer))));
  const chart = element('div', 'layers');
  for (const layer of layers) {
    const column = chart.appendChild(element('div', 'layer'));
    column.append(...tiers((name) => layer[name]).map((tier) => block(tier, tallest)));
  }
  const legend = element('ul', 'legend');
  legend.append(...tiers((name) => sum(layers.map((layer) => layer[name]))).map(legendItem));
  const caption =
      `${state === 'idle' ? 'latest' : state} · ${tokens} tokens · ${evicted} slots evicted`;
  return [element('p', 'quiet', caption), chart, legend];
}

function draw(status) {
  const colours = OTHER_COLOURS.values();
  const colourOf = (name) => PURPOSE_COLOURS[name] ?? colours.next().value;
  const planned = Object.entries(status.parts).filter(([, bytes]) => bytes > 0);
  const parts = planned.map(([name, bytes]) => ({name, bytes, colour: colourOf(name)}));
  byId('model').textContent = status.model;
  byId('arena-size').textContent = size(status.arena_bytes);
  byId('arena').replaceChildren(...parts.map((part) => block(part, status.arena_bytes)));
  byId('arena-legend').replaceChildren(...parts.map(legendItem));

  const used = {name: 'used', bytes: status.cache_used_bytes, colour: PURPOSE_COLOURS.cache_data};
  byId('pool-size').textContent = `${size(used.bytes)} of ${size(status.cache_capacity_bytes)}`;
  byId('pool').replaceChildren(block(used, status.cache_capacity_bytes));
  const requests = `${status.active_requests} active · ${status.queued_requests} queued`;
  const sessions = `${status.stored_sessions} stored · ${status.parked_sessions} parked`;
  byId('sessions').textContent = `${requests} · ${sessions}`;

  const caches = status.caches.flatMap(drawCache);
  byId('caches').replaceChildren(
      ...(caches.length ? caches : [element('p', 'quiet', 'No chat yet.')]));
}

async function poll() {
  try {
    if (!document.hidden) draw(await (await ask('status')).json());
  } catch (error) {
    byId('sessions').textContent = `No figures: ${error.message}`;
  }
  setTimeout(poll, POLL_MILLISECONDS);
}

byId('ask').addEventListener('submit', (event) => {
  event.preventDefault();
  send();
});
byId('question').addEventListener('keydown', (event) => {
  if (event.key !== 'Enter' || event.shiftKey || event.isComposing) return;
  event.preventDefault();
  send();
});
byId('stop').addEventListener('click', () => replying?.abort());
byId('reset').addEventListener('click', () => {
  replying?.abort();
  chat = [];
  byId('messages').replaceChildren();
  showError('');
});
byId('unlock').addEventListener('submit', (event) => {
  event.preventDefault();
  // Anything else could not even be sent as a header.
  apiKey = byId('key').value.replace(/[^!-~]/g, '');
});
poll();
