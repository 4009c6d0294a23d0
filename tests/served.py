"""Running an exported model as a server would."""

import numpy as np
import onnxruntime
import pandas as pd


def fed(session, frame):
    feed = {}
    for each in session.get_inputs():
        cells = frame[each.name]
        if each.type == "tensor(string)":
            feed[each.name] = np.array(["" if pd.isna(cell) else str(cell) for cell in cells], object)
        else:
            feed[each.name] = np.array(cells.tolist(), "f8" if each.type == "tensor(double)" else "f4")
    return feed


def opened(path):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    return onnxruntime.InferenceSession(path, options)


def answers(session, frame):
    names = [each.name for each in session.get_outputs()]
    return dict(zip(names, session.run(None, fed(session, frame)), strict=True))


def expected(model, frame, coverage=0.9):
    found = {"prediction": model.predict(frame), "expected_loss": model.expected_loss(frame)}
    found |= {"distance": model.distance(frame), "outside": model.fitted_model_.predict(frame).outside}
    if hasattr(model, "classes_"):
        return found | {
            "probabilities": model.predict_proba(frame),
            "set": model.predict_set(frame, coverage),
        }
    return found | {"interval": model.predict_interval(frame, coverage)}


def assert_agrees(found, wanted):
    assert set(found) == set(wanted)
    for name, values in wanted.items():
        assert found[name].shape == values.shape
        if values.dtype.kind == "f":
            np.testing.assert_allclose(found[name], values, rtol=1e-3, atol=1e-4, err_msg=name)
        else:
            np.testing.assert_array_equal(found[name], values, name)
