"""Small ONNX graphs with the signatures of published models, and with known arithmetic."""

import onnx

# Each graph fills the hole with COLOR plus the input pixel, so a masked pixel that reaches it is visible.
COLOR = (0.2, 0.4, 0.8)
_COLOR_NODE = f"color = Constant<value = float[1,3,1,1] {{{', '.join(map(str, COLOR))}}}>()"


def write_graph(path, text):
    onnx.save(onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["" : 17]> {text}'), path)
    return path


def write_lama(path, size="512,512", white=255, fill="fill = Mul(color, mask)"):
    return write_graph(
        path,
        f"""lama (float[batch,3,{size}] image, float[batch,1,{size}] mask) => (float[batch,3,{size}] output)
        <float white = {{{white}}}> {{
            {_COLOR_NODE}
            {fill}
            filled = Add(image, fill)
            output = Mul(filled, white)
        }}""",
    )


def write_migan_generator(path, size=256, activation="Identity"):
    return write_graph(
        path,
        f"""migan (float[1,4,{size},{size}] input) => (float[1,3,{size},{size}] output)
        <int64[2] sizes = {{1, 3}}, float half = {{0.5}}, float one = {{1}}, float two = {{2}}> {{
            {_COLOR_NODE}
            centered_known, image = Split<axis = 1>(input, sizes)
            hole = Sub(half, centered_known)
            doubled_color = Mul(color, two)
            signed_color = Sub(doubled_color, one)
            fill = Mul(signed_color, hole)
            filled = Add(image, fill)
            output = {activation}(filled)
        }}""",
    )


def write_migan_pipeline(path):
    """Like the published pipeline, it blends its input into the outer 3 px of the hole."""
    return write_graph(
        path,
        f"""migan (uint8[batch_size,3,height,width] image, uint8[batch_size,1,height,width] mask)
        => (uint8[n,c,h,w] result) <float white = {{255}}> {{
            {_COLOR_NODE}
            pixels = Cast<to = 1>(image)
            known = Cast<to = 1>(mask)
            dilated = MaxPool<kernel_shape = [3, 3], pads = [1, 1, 1, 1]>(known)
            blurred = AveragePool<kernel_shape = [5, 5], pads = [2, 2, 2, 2]>(dilated)
            hole = Sub(white, blurred)
            fill = Mul(color, hole)
            filled = Add(pixels, fill)
            rounded = Round(filled)
            result = Cast<to = 2>(rounded)
        }}""",
    )
