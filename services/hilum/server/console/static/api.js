// Calls the HTTP API. A refusal becomes an Error whose message can be shown as it is.

const NO_ANSWER = "Hilum does not answer. Check your connection, and try again.";

function refusal(status, body) {
  if (status === 401) return new Error("You have been signed out. Load this page again to sign in.");
  const message = body?.error?.message;
  if (!message) return new Error(status ? `Hilum answered with the status ${status}. Try again.` : NO_ANSWER);
  const failure = new Error(`${message[0].toUpperCase()}${message.slice(1)}.`);
  return Object.assign(failure, { code: body.error.code });
}

// `body` is a File, an object to send as JSON, or nothing. fetch() could not report an upload's progress.
export function call(method, url, body, { onProgress, signal } = {}) {
  return new Promise((resolve, reject) => {
    const request = new XMLHttpRequest();
    request.open(method, url);
    request.responseType = "json";
    request.onloadend = () => {
      if (request.status >= 200 && request.status < 300) resolve(request.response);
      else reject(refusal(request.status, request.response));
    };
    if (onProgress) request.upload.onprogress = (event) => onProgress(event.loaded / event.total);
    signal?.addEventListener("abort", () => request.abort());
    const isJson = body !== undefined && !(body instanceof File);
    if (isJson) request.setRequestHeader("Content-Type", "application/json");
    request.send(isJson ? JSON.stringify(body) : body);
  });
}
