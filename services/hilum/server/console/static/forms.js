// Sends each form that has `data-request` to the API. `data-sends` names one of these functions.

import { call } from "./api.js";

const sitePath = (site) => `/sites/${encodeURIComponent(site)}`;

function plainName(name) {
  // The browser would take these for part of the address.
  if (/[/\\]|^\./.test(name.trim())) throw new Error("A name has no slash, and starts with no dot.");
  return name.trim();
}

function fieldsOf(form) {
  const fields = {};
  for (const field of form.querySelectorAll("[name]")) {
    const isNumber = field.type === "number" || "number" in field.dataset;
    if (field.value !== "") fields[field.name] = isNumber ? Number(field.value) : field.value;
  }
  return fields;
}

function accessOf(form) {
  const role = form.elements.role.value;
  return { role, sites: role === "admin" ? [] : new FormData(form).getAll("sites") };
}

async function upload(form, url) {
  const bar = form.querySelector("progress");
  const cancelling = new AbortController();
  const warnBeforeLeaving = (event) => event.preventDefault();
  form.closest("dialog").addEventListener("close", () => cancelling.abort(), { once: true });
  addEventListener("beforeunload", warnBeforeLeaving);
  bar.hidden = false;
  try {
    const onProgress = (share) => (bar.value = share);
    await call("PUT", url, form.elements.file.files[0], { onProgress, signal: cancelling.signal });
  } catch (error) {
    throw cancelling.signal.aborted ? new Error("The upload was cancelled.") : error;
  } finally {
    bar.hidden = true;
    removeEventListener("beforeunload", warnBeforeLeaving);
  }
}

async function exists(path) {
  try {
    return Boolean(await call("GET", `/api/v1${path}`));
  } catch (error) {
    if (error.code === "not_found") return false;
    throw error;
  }
}

// Each may answer with the page to go to.
const senders = {
  async json(form, method, url) {
    await call(method, url, method === "DELETE" ? undefined : fieldsOf(form));
  },

  file: (form, _method, url) => upload(form, url),

  async delivery(form) {
    const name = plainName(form.elements.name.value);
    const path = `${sitePath(plainName(form.elements.site.value))}/deliveries/${encodeURIComponent(name)}`;
    if ((await exists(path)) && !confirm(`The site has a delivery “${name}”. Replace it with this zip?`)) {
      throw new Error("Give this delivery another name.");
    }
    await upload(form, `/api/v1${path}`);
    return path;
  },

  async newSite(form) {
    const path = sitePath(plainName(form.elements.name.value));
    if (!(await exists(path))) await call("PUT", `/api/v1${path}`, {});
    return path;
  },

  async site(form, method, url) {
    const listed = [...form.querySelectorAll(".sender")].map(fieldsOf).filter((sender) => sender.ae_title);
    await call(method, url, { settings: form.elements.settings.value, dicom_senders: listed });
  },

  async person(form, method, url) {
    await call(method, `${url}/${encodeURIComponent(plainName(form.elements.name.value))}`, accessOf(form));
  },

  async token(form, method, url) {
    const { token } = await call(method, url, { name: form.elements.name.value, ...accessOf(form) });
    const shown = document.getElementById("made");
    form.closest("dialog").close();
    shown.querySelector("input").value = token;
    shown.showModal();
    shown.querySelector("input").select();
    await new Promise((resolve) => shown.addEventListener("close", resolve, { once: true }));
  },
};

document.addEventListener("submit", async (event) => {
  const form = event.target;
  if (!form.dataset.request) return;
  event.preventDefault();
  if (form.ariaBusy) return;
  const problem = form.querySelector(".problem");
  const typed = form.querySelector("[data-must-be]");
  problem.textContent = "";
  form.ariaBusy = "true";
  try {
    if (typed && typed.value.trim() !== typed.dataset.mustBe) throw new Error("That is not its name.");
    const next = (await senders[form.dataset.sends](form, ...form.dataset.request.split(" "))) ?? form.dataset.then;
    if (next) location.assign(next);
    else location.reload();
  } catch (error) {
    problem.textContent = error.message;
  } finally {
    form.ariaBusy = null;
  }
});

// A delivery is named after its zip, until someone types another name.
document.addEventListener("change", ({ target }) => {
  const name = target.type === "file" && target.form.elements.name;
  if (name && !name.value) name.value = target.files[0]?.name.replace(/\.zip$/i, "") ?? "";
});
