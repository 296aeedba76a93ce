// Requests to the server. The page's URL contains the token, so every URL is relative.

export async function sendRequest(path, options) {
  let response;
  try {
    response = await fetch(`api/${path}`, options);
  } catch (error) {
    if (error.name === "AbortError") throw error;
    throw new Error("The editor cannot be reached. Check that pgdg-inpaint edit is still running.");
  }
  if (response.ok) return response;
  const isJson = response.headers.get("Content-Type") === "application/json";
  throw new Error(isJson ? (await response.json()).error : await response.text());
}

export const getJson = async (path) => (await sendRequest(path)).json();

export const sendAction = (index, action, parameters = {}, signal = undefined) =>
  sendRequest(`documents/${index}/${action}`, { method: "POST", body: JSON.stringify(parameters), signal });

export const postAction = async (...request) => (await sendAction(...request)).json();

export async function uploadFile(path, file) {
  const query = new URLSearchParams({ name: file.name });
  return (await sendRequest(`${path}?${query}`, { method: "POST", body: file })).json();
}
