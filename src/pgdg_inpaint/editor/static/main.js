import "./controls.js";
import "./filmstrip.js";
import "./pointer_input.js";
import "./preparation.js";
import "./tooltips.js";
import { getJson } from "./api.js";
import { state, updateState } from "./store.js";
import { enqueueTask, openDocument } from "./tasks.js";

await enqueueTask("Opening", async () => {
  const { documents, models } = await getJson("workspace");
  updateState({ documents, models, model: state.model ?? models[0] });
});
if (state.documents) openDocument(state.index);

/** Another tab or window may have edited, saved or uploaded any photo. */
async function refreshDocuments() {
  if (document.hidden || state.taskCount) return;
  const { index, photo: previousPhoto } = state;
  const [{ documents }, photo] = await Promise.all([
    getJson("workspace"),
    previousPhoto && getJson(`documents/${index}`),
  ]);
  // A task that started in the meantime has the newer state.
  if (state.taskCount || state.photo !== previousPhoto) return;
  const wasEmpty = !state.documents?.length;
  updateState({ documents, photo });
  if (wasEmpty) openDocument(index);
}

// A window beside another one stays visible, and receives only the focus event.
for (const type of ["visibilitychange", "focus"]) {
  addEventListener(type, () => refreshDocuments().catch(() => {})); // the next task reports a failure
}
